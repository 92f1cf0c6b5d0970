package demo;

import java.util.Map;
import java.util.TreeMap;

/** Counts words, and puts counts in one line for the wire. */
final class Words {
  private Words() { }

  static void count(String text, Map<String, Integer> counts) {
    for (String word : text.split(" ")) {
      counts.merge(word, 1, Integer::sum);
    }
  }

  static String encode(Map<String, Integer> counts) {
    StringBuilder line = new StringBuilder();
    counts.forEach((word, count) -> line.append(word).append(' ').append(count).append(' '));
    return line.toString();
  }

  static Map<String, Integer> decode(String line) {
    Map<String, Integer> counts = new TreeMap<>();
    String[] parts = line.split(" ");
    for (int i = 0; i < parts.length; i += 2) {
      counts.put(parts[i], Integer.parseInt(parts[i + 1]));
    }
    return counts;
  }
}
