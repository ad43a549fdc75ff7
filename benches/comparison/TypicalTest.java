import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Prints the milliseconds that a typical test takes, once a first one has loaded the client's classes. */
public class TypicalTest {
    public static void main(String[] arguments) throws Exception {
        test(arguments[0]);
        long started = System.nanoTime();
        test(arguments[0]);
        System.out.println((System.nanoTime() - started) / 1e6);
    }

    static void test(String servers) throws Exception {
        String topic = UUID.randomUUID().toString();
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", servers));
        try (var admin = Admin.create(config)) {
            admin.createTopics(List.of(new NewTopic(topic, 1, (short) 1))).all().get();
        }
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(topic, "a")).get();
        }
        config.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest"));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            if (consumer.poll(Duration.ofMinutes(2)).count() != 1) {
                throw new IllegalStateException("the record did not come back");
            }
            consumer.commitSync();
        }
    }
}
