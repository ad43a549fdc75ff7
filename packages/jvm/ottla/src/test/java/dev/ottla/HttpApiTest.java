package dev.ottla;

import static dev.ottla.Failures.assertFails;
import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

class HttpApiTest {
  @Test
  @Timeout(60)
  void aResponseThatStallsInItsBodyTimesOut() throws IOException {
    try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      var stalled = CompletableFuture.supplyAsync(() -> sendHalfAResponse(server));
      String url = "http://127.0.0.1:" + server.getLocalPort();
      var api = new HttpApi(url, null, Duration.ofSeconds(1));

      assertFails("TimeoutException", () -> api.call("GET", "/v1/brokers", null, Duration.ZERO));

      stalled.join().close();
    }
  }

  private static Socket sendHalfAResponse(ServerSocket server) {
    try {
      Socket client = server.accept();
      String half = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[";
      client.getOutputStream().write(half.getBytes(US_ASCII));
      return client;
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
  }
}
