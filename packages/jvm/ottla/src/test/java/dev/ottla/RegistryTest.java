package dev.ottla;

import static dev.ottla.Failures.assertFails;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class RegistryTest {
  private static final String ORDER =
      "{'type': 'record', 'name': 'Order', 'fields': [{'name': 'order_id', 'type': 'long'}]}";

  private final Ottla kafka = Ottla.builder().topic("orders").registry().start();

  @AfterEach
  void stop() {
    kafka.stop();
  }

  @Test
  void recordsAreWrittenAndReadAsData() throws Exception {
    var data = KafkaRecord.of("{\"order_id\":21}").withValueSchema(Schema.ofTopic());
    byte[] cutShort = {0, 0, 0, 0, 1};
    register("AVRO", ORDER);

    kafka.writeRecords("orders", data, KafkaRecord.ofBytes(null, cutShort));

    assertArrayEquals(
        new byte[] {0, 0, 0, 0, 1, 42}, kafka.readRecords("orders").get(0).valueBytes());
    KafkaRecord good = kafka.readDecodedRecords("orders").get(0);
    assertEquals(data.value(), good.value());
    assertEquals(1, good.valueSchema().orElseThrow().id().orElseThrow());
    KafkaRecord bad = kafka.readDecodedRecords("orders", 0, 1).get(0);
    assertArrayEquals(cutShort, bad.valueBytes());
    assertTrue(bad.valueError().orElseThrow().contains("order_id"));
    var empty =
        KafkaRecord.of("{}").withValueSchema(Schema.ofSubject("orders-value").withVersion(1));
    assertFails("order_id", () -> kafka.writeRecords("orders", empty));
  }

  @Test
  void numbersKeepTheirDigits() throws Exception {
    String numbers = "[18446744073709551616,0.12345678901234567890,-7]";
    register("JSON", "{'type': 'array'}");

    kafka.writeRecords("orders", KafkaRecord.of(numbers).withValueSchema(Schema.ofId(1)));

    assertEquals(numbers, kafka.readDecodedRecords("orders").get(0).value());
  }

  @Test
  void aFaultFailsARegistration() throws Exception {
    kafka.addFault(Fault.error("503").api("RegisterSchema"));

    assertEquals(List.of(503, 200), List.of(register("AVRO", ORDER), register("AVRO", ORDER)));
  }

  /** Returns the response's status. */
  private int register(String type, String schema) throws Exception {
    String body = Json.write(Map.of("schemaType", type, "schema", schema.replace('\'', '"')));
    var request =
        HttpRequest.newBuilder(
                URI.create(kafka.registryUrl().orElseThrow() + "/subjects/orders-value/versions"))
            .header("Content-Type", "application/json")
            .POST(BodyPublishers.ofString(body));
    return HttpClient.newHttpClient().send(request.build(), BodyHandlers.discarding()).statusCode();
  }
}
