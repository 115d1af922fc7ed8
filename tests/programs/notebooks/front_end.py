"""Runs cells in a kernel as a notebook's front end does, and prints what each one showed.

The argument names the kernel. Standard input has a JSON list of cells, each an object with `code` and
perhaps `id`, `silent` or `store_history`.
"""

import json
import sys

from jupyter_client.manager import start_new_kernel


def run_cell(client, cell):
    content = {"silent": False, "store_history": True, "allow_stdin": False, "stop_on_error": False, **cell}
    metadata = {"cellId": content.pop("id")} if "id" in cell else {}
    request = client.session.msg("execute_request", content, metadata=metadata)
    client.shell_channel.send(request)
    shown = {"stdout": "", "errors": ""}
    while True:
        message = client.get_iopub_msg(timeout=120)
        if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
            continue
        content = message["content"]
        if content.get("execution_state") == "idle":
            return shown
        shown["stdout" if content.get("name") == "stdout" else "errors"] += content.get("text", "")
        shown["errors"] += "\n".join(content.get("traceback", []))


manager, client = start_new_kernel(kernel_name=sys.argv[1], startup_timeout=120)
json.dump([run_cell(client, cell) for cell in json.load(sys.stdin)], sys.stdout)
client.stop_channels()
manager.shutdown_kernel()
