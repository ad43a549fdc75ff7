import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Prints how many transactions of one record a producer commits in a second, once it has warmed up. */
public class SmallTransactions {
    static final long SPAN_NANOS = 1_500_000_000L;

    public static void main(String[] arguments) throws Exception {
        String topic = UUID.randomUUID().toString();
        try (var admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.createTopics(List.of(new NewTopic(topic, 1, (short) 1))).all().get();
        }
        Map<String, Object> config =
                Map.of("bootstrap.servers", arguments[0], "transactional.id", topic, "linger.ms", 0);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            rate(producer, topic);
            System.out.println(rate(producer, topic));
        }
    }

    static double rate(KafkaProducer<byte[], byte[]> producer, String topic) throws Exception {
        long started = System.nanoTime();
        int committed = 0;
        for (; System.nanoTime() - started < SPAN_NANOS; committed++) {
            producer.beginTransaction();
            // Without the wait, the client's sending thread now and then sends the commit before the record.
            producer.send(new ProducerRecord<>(topic, new byte[1000])).get();
            producer.commitTransaction();
        }
        return committed * 1e9 / (System.nanoTime() - started);
    }
}
