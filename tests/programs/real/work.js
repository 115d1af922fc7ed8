// Compiled JavaScript and WebAssembly, worker threads, the thread pool and a child process.
const { execSync } = require("child_process");
const { createHash } = require("crypto");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const { gunzipSync, gzipSync } = require("zlib");

function digest(seed) {
  const hash = createHash("sha256");
  for (let round = 0; round < Number(process.env.ROUNDS); round++) {
    const rows = Array.from({ length: 5000 }, (_, index) => ({ key: (index * 7919 + seed + round) % 1009 }));
    hash.update(gunzipSync(gzipSync(JSON.stringify(rows.sort((a, b) => a.key - b.key)))));
    new WebAssembly.Memory({ initial: 1 }).grow(3);
  }
  return hash.digest("hex");
}

if (isMainThread) {
  const ask = (seed) => new Promise((done) => new Worker(__filename, { workerData: seed }).on("message", done));
  Promise.all([1, 2].map(ask)).then((all) => console.log(all, digest(0), execSync("echo child").toString()));
} else {
  parentPort.postMessage(digest(workerData));
}
