package demo;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;

/** Lines over a socket. One that is cut short is an error, so it is never taken for a whole one. */
final class Link {
  private static final String END = ";";
  private final Socket socket;
  private final BufferedReader reader;

  Link(Socket connected) throws IOException {
    socket = connected;
    reader = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
  }

  void send(String line) throws IOException {
    socket.getOutputStream().write((line + END + "\n").getBytes(UTF_8));
  }

  String receive() throws IOException {
    String line = reader.readLine();
    if (line == null || !line.endsWith(END)) {
      throw new EOFException("the connection was closed");
    }
    return line.substring(0, line.length() - END.length());
  }
}
