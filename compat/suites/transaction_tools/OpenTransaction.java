import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Arguments: BOOTSTRAP NAME. Commits one record to the topic NAME, and dies with a second uncommitted. */
public class OpenTransaction {
    public static void main(String[] arguments) throws Exception {
        String name = arguments[1];
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", arguments[0], "transactional.id", name, "transaction.timeout.ms", 900_000);
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(name, "committed"));
        producer.commitTransaction();
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(name, "open")).get();
        Runtime.getRuntime().halt(0);
    }
}
