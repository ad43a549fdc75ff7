package dev.ottla;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.stream.Collectors.joining;

import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** Calls a cluster's HTTP API. */
final class HttpApi {
  // Longer than any control takes. The slowest is starting a broker, which Ottla gives 30 s.
  private static final Duration TIMEOUT = Duration.ofSeconds(60);
  // Ottla closes the connection on a larger body, and Java then loses the response that says why.
  private static final int MAX_BODY_BYTES = 16 << 20;

  private final String url;
  private final String token;
  private final Duration timeout;

  /** Made on first use, because it is slow to load and many tests use no control. */
  private static final class Client {
    static final HttpClient SHARED =
        HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1)
            .proxy(HttpClient.Builder.NO_PROXY)
            .build();
  }

  /** The token is null if the cluster has none. */
  HttpApi(String url, String token) {
    this(url, token, TIMEOUT);
  }

  HttpApi(String url, String token, Duration timeout) {
    this.url = url;
    this.token = token;
    this.timeout = timeout;
  }

  static String route(Object... segments) {
    return List.of(segments).stream()
        .map(segment -> URLEncoder.encode(segment.toString(), UTF_8).replace("+", "%20"))
        .collect(joining("/", "/v1/", ""));
  }

  /** Returns the response. The body may be null. The wait is how long Ottla was asked to wait. */
  Json call(String method, String path, Map<String, ?> body, Duration wait) {
    var request =
        HttpRequest.newBuilder(URI.create(url + path))
            .header("Content-Type", "application/json")
            .method(method, body == null ? BodyPublishers.noBody() : encode(body));
    if (token != null) {
      request.header("Authorization", "Bearer " + token);
    }
    var exchange = Client.SHARED.sendAsync(request.build(), BodyHandlers.ofString(UTF_8));
    try {
      // A request's own time-out would end with the response's headers, and not cover its body.
      var response = exchange.get(timeout.plus(wait).toMillis(), MILLISECONDS);
      if (response.statusCode() == 200) {
        return Json.parse(response.body());
      }
      String reason =
          response.body().startsWith("{")
              ? Json.parse(response.body()).get("error").text()
              : "the HTTP API answered with status " + response.statusCode();
      throw new IllegalStateException("ottla: " + reason);
    } catch (ExecutionException | TimeoutException failure) {
      Throwable cause = failure instanceof ExecutionException ? failure.getCause() : failure;
      throw new IllegalStateException(
          "ottla: no response to " + method + " " + url + path + ": " + cause, cause);
    } catch (InterruptedException cause) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("ottla: interrupted in " + method + " " + path, cause);
    } finally {
      exchange.cancel(true);
    }
  }

  private static HttpRequest.BodyPublisher encode(Map<String, ?> body) {
    byte[] bytes = Json.write(body).getBytes(UTF_8);
    if (bytes.length > MAX_BODY_BYTES) {
      throw new IllegalArgumentException(
          "ottla: the request is over 16 MiB as JSON: write fewer records in one call");
    }
    return BodyPublishers.ofByteArray(bytes);
  }
}
