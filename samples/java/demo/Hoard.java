package demo;

import java.util.ArrayList;
import java.util.List;

/**
 * Fills a cache of 400M on a second thread. With a smaller heap, plain java prints the error and
 * still exits with 0.
 */
public final class Hoard {
  private static final int PAGES = 400 * 16;
  private static final int PAGE_BYTES = 64 * 1024;

  private Hoard() {}

  private static void fill() {
    List<byte[]> cache = new ArrayList<>();
    while (cache.size() < PAGES) {
      cache.add(new byte[PAGE_BYTES]);
    }
    System.out.println("cached " + cache.size() + " pages");
  }

  /** Takes no arguments. */
  public static void main(String[] args) throws InterruptedException {
    Thread filler = new Thread(Hoard::fill, "filler");
    filler.start();
    filler.join();
  }
}
