import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;

/** The JUnit recipe, with consumers that live through every reset. */
class ResetTest {
  private static final int PARTITIONS = 2;
  private static final HttpClient HTTP = HttpClient.newHttpClient();
  private static KafkaProducer<String, String> producer;

  @BeforeAll
  static void startApplication() throws Exception {
    Map<String, Object> settings = Map.of("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    Application.start();
    waitForMembers();
  }

  @BeforeEach
  void emptyKafka() throws Exception {
    ottla(route("/v1/reset").POST(HttpRequest.BodyPublishers.ofString("{}")));
  }

  @RepeatedTest(value = 3, failureThreshold = 1)
  void eachRecordArrivesOnce(RepetitionInfo repetition) throws Exception {
    long start = System.nanoTime();
    List<String> sent = new ArrayList<>();
    // Each test writes more than the last, so that a position from before the reset is in range.
    for (int number = 0; number <= repetition.getCurrentRepetition(); number++) {
      sent.addAll(send(repetition.getCurrentRepetition() + "." + number));
    }
    List<String> received = receive(sent.size());
    System.out.printf("the records arrived after %d ms%n", (System.nanoTime() - start) / 1_000_000);

    // A member that reads anything again does so before it reads what is written after it has rejoined.
    waitForMembers();
    sent.addAll(send("last"));
    received.addAll(receive(PARTITIONS));

    assertEquals(sent.stream().sorted().toList(), received.stream().sorted().toList());
  }

  private static List<String> send(String label) throws Exception {
    List<String> values = new ArrayList<>();
    for (int partition = 0; partition < PARTITIONS; partition++) {
      values.add(label + "@" + partition);
      producer.send(new ProducerRecord<>("orders", partition, null, values.get(partition))).get();
    }
    return values;
  }

  private static List<String> receive(int count) throws InterruptedException {
    List<String> values = new ArrayList<>();
    while (values.size() < count) {
      String value = Application.RECEIVED.poll(30, TimeUnit.SECONDS);
      assertNotNull(value, "only these arrived: " + values);
      values.add(value);
    }
    return values;
  }

  private static void waitForMembers() throws Exception {
    ottla(route("/v1/wait/groups/billing?timeout=2m&members=" + Application.MEMBERS));
  }

  private static HttpRequest.Builder route(String path) {
    return HttpRequest.newBuilder(URI.create(System.getenv("OTTLA_URL") + path));
  }

  private static void ottla(HttpRequest.Builder request) throws Exception {
    var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
    assertEquals(200, response.statusCode(), response.body());
  }
}
