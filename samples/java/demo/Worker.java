package demo;

import java.io.IOException;
import java.net.Socket;
import java.util.Map;
import java.util.TreeMap;

/** Counts the words of each chunk that the coordinator at HOST:PORT sends. */
public final class Worker {
  /** Stands in for real work, so that the count lasts long enough to watch. */
  private static final int CHUNK_MS = 100;

  private Worker() { }

  public static void main(String[] args) throws IOException, InterruptedException {
    String[] address = args[0].split(":");
    Link link = new Link(new Socket(address[0], Integer.parseInt(address[1])));
    String node = System.getenv("SKERRY_NODE");
    link.send("worker." + System.getenv("SKERRY_INDEX") + " on " + node);
    try {
      String chunk = link.receive();
      System.out.println("counting on " + node);
      for (;; chunk = link.receive()) {
        Map<String, Integer> counts = new TreeMap<>();
        Words.count(chunk, counts);
        Thread.sleep(CHUNK_MS);
        link.send(Words.encode(counts));
      }
    } catch (IOException coordinatorEnded) {
      // A service stays until it is stopped.
      Thread.currentThread().join();
    }
  }
}
