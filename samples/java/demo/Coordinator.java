package demo;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;

/**
 * Deals a text to workers in chunks, adds up their counts, and checks the sum against its own. It
 * takes a port, and how many workers to wait for. With RECOVERY=off, a lost worker's chunk is lost.
 */
public final class Coordinator {
  private static final String[] VOCABULARY =
      "skerry reef tide gull kelp seal fog swell beacon cove".split(" ");
  private static final int CHUNKS = 90;
  private static final int CHUNK_WORDS = 1000;

  private final boolean recovers = !"off".equals(System.getenv("RECOVERY"));
  private final BlockingQueue<String> chunks = new LinkedBlockingQueue<>();
  private final Map<String, Integer> counts = new ConcurrentSkipListMap<>();
  private final CountDownLatch unsettled = new CountDownLatch(CHUNKS);
  private final CountDownLatch absent;

  private Coordinator(int workers) {
    absent = new CountDownLatch(workers);
  }

  private void serve(Link link) throws IOException, InterruptedException {
    String worker = link.receive();
    System.out.println(worker + " joined");
    absent.countDown();
    absent.await();
    for (;; unsettled.countDown()) {
      String chunk = chunks.take();
      try {
        link.send(chunk);
        Words.decode(link.receive()).forEach((word, n) -> counts.merge(word, n, Integer::sum));
      } catch (IOException lost) {
        if (recovers) {
          System.out.println("lost " + worker + ": another will count its chunk");
          chunks.add(chunk);
        } else {
          System.err.println("lost " + worker + ": recovery is off, so its chunk is dropped");
          unsettled.countDown();
        }
        return;
      }
    }
  }

  /** Each thread starts the next, once it has a worker. */
  private void listen(ServerSocket server) {
    new Thread(() -> {
      try {
        Link link = new Link(server.accept());
        listen(server);
        serve(link);
      } catch (IOException | InterruptedException notAWorker) {
        // The check for readiness connects, and says nothing.
        return;
      }
    }).start();
  }

  private static int total(Map<String, Integer> counted) {
    return counted.values().stream().mapToInt(n -> n).sum();
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Coordinator coordinator = new Coordinator(Integer.parseInt(args[1]));
    Map<String, Integer> expected = new TreeMap<>();
    Random random = new Random(1);
    for (int i = 0; i < CHUNKS; i++) {
      String chunk = random.ints(CHUNK_WORDS, 0, VOCABULARY.length)
          .mapToObj(word -> VOCABULARY[word]).collect(Collectors.joining(" "));
      Words.count(chunk, expected);
      coordinator.chunks.add(chunk);
    }
    // On a cluster the workers are on other machines.
    InetAddress address = System.getenv("SLURM_JOB_ID") == null
        ? InetAddress.getLoopbackAddress() : null;
    coordinator.listen(new ServerSocket(Integer.parseInt(args[0]), 0, address));
    coordinator.unsettled.await();
    boolean right = coordinator.counts.equals(expected);
    (right ? System.out : System.err).printf("counted %d of %d words: the result is %s%n",
        total(coordinator.counts), total(expected), right ? "right" : "WRONG");
    System.exit(right ? 0 : 1);
  }
}
