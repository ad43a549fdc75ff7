// ottla run --topic orders -- mvn test

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class OrdersTest {
    static void ottla(String route, String json) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("OTTLA_URL") + route))
                .POST(HttpRequest.BodyPublishers.ofString(json));
        var response = HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
        assertEquals(200, response.statusCode(), response.body());
    }

    @BeforeEach
    void emptyKafka() throws Exception {
        ottla("/v1/reset", "{}");
    }

    @ParameterizedTest
    @CsvSource({"true, 0", "false, 1"})
    void aLostReplyMakesADuplicateOnlyWithoutIdempotence(boolean idempotent, long lastOffset) throws Exception {
        ottla("/v1/faults", "{\"api\": \"Produce\", \"lose_reply\": true}");
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"), "enable.idempotence", idempotent);

        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            assertEquals(lastOffset, producer.send(new ProducerRecord<>("orders", "tea")).get().offset());
        }
    }
}
