import java.nio.ByteBuffer;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.zip.Deflater;

/** Compiled code that calls the C library, on threads, with a stack overflow and a child process. */
public class Work {
    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    static long round(int seed) {
        var words = new TreeMap<String, Integer>();
        for (int index = 0; index < 20_000; index++) words.merge("w" + (index * 7919 + seed) % 5003, 1, Integer::sum);
        var deflater = new Deflater();
        deflater.setInput(words.toString().getBytes());
        deflater.finish();
        int bytes = deflater.deflate(ByteBuffer.allocateDirect(1 << 18));
        deflater.end();
        return bytes;
    }

    public static void main(String[] arguments) throws Exception {
        int rounds = Integer.parseInt(System.getenv("ROUNDS"));
        System.out.println(IntStream.range(0, rounds).parallel().mapToLong(Work::round).sum());
        try {
            overflow(0);
        } catch (StackOverflowError error) {
            System.out.println("overflowed");
        }
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
