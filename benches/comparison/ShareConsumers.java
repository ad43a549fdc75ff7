import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills a topic and prints "written". Then share consumers accept every record, and it prints "accepted". After each line it
 * waits for one on its input, so that the caller can read the broker's CPU time.
 */
public class ShareConsumers {
    static final int PARTITIONS = 2;
    static final int CONSUMERS = 4;
    static final long TIMEOUT_NANOS = 300_000_000_000L;

    public static void main(String[] arguments) throws Exception {
        String servers = arguments[0];
        int records = Integer.parseInt(arguments[1]);
        String name = UUID.randomUUID().toString();
        fill(servers, name, records);
        report("written");

        Set<Long> seen = ConcurrentHashMap.newKeySet();
        var consumers = new ArrayList<Callable<Void>>();
        for (int i = 0; i < CONSUMERS; i++) {
            consumers.add(() -> consume(servers, name, records, seen));
        }
        var threads = Executors.newFixedThreadPool(CONSUMERS);
        var outcomes = threads.invokeAll(consumers);
        threads.shutdown();
        for (var outcome : outcomes) {
            outcome.get();
        }
        report("accepted");
    }

    static void fill(String servers, String name, int records) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", servers);
        try (var admin = Admin.create(config)) {
            var earliest = new AlterConfigOp(
                    new ConfigEntry("share.auto.offset.reset", "earliest"), AlterConfigOp.OpType.SET);
            var group = new ConfigResource(ConfigResource.Type.GROUP, name);
            admin.incrementalAlterConfigs(Map.of(group, List.of(earliest))).all().get();
            admin.createTopics(List.of(new NewTopic(name, PARTITIONS, (short) 1))).all().get();
        }
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            // The first records wait for the new partitions' leaders.
            for (int i = 0; i < records; i++) {
                var sent = producer.send(new ProducerRecord<>(name, i % PARTITIONS, null, new byte[1000]));
                if (i < PARTITIONS) {
                    sent.get();
                }
            }
        }
    }

    /** Each poll accepts the records of the one before. */
    static Void consume(String servers, String name, int records, Set<Long> seen) {
        Map<String, Object> config = Map.of("bootstrap.servers", servers, "group.id", name);
        long started = System.nanoTime();
        try (var consumer = new KafkaShareConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(name));
            while (seen.size() < records) {
                if (System.nanoTime() - started > TIMEOUT_NANOS) {
                    throw new IllegalStateException("only " + seen.size() + " records came");
                }
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    seen.add(record.offset() * PARTITIONS + record.partition());
                }
            }
            consumer.commitSync();
        }
        return null;
    }

    static void report(String line) throws Exception {
        System.out.println(line);
        System.in.read();
    }
}
