import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Produces records and consumes them, as suite.py describes. */
public class Transfer {
    private static final String TOPIC = "java";
    private static final int BATCH_BYTES = 16_384;

    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[1]);
        produce(arguments[0], count);
        consume(arguments[0], count);
    }

    private static void produce(String bootstrap, int count) throws Exception {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", bootstrap, "client.id", TOPIC, "batch.size", BATCH_BYTES, "linger.ms", 100);
        var record = new ProducerRecord<byte[], byte[]>(TOPIC, 0, null, new byte[1000]);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            var last = producer.send(record);
            last.get();
            long start = System.nanoTime();
            for (int sent = 1; sent < count; sent++) {
                last = producer.send(record);
            }
            last.get();
            report("produce", start, producer.metrics());
        }
    }

    private static void consume(String bootstrap, int count) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "client.id", TOPIC,
            "max.partition.fetch.bytes", BATCH_BYTES, "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(List.of(new TopicPartition(TOPIC, 0)));
            int received = consumer.poll(Duration.ofMinutes(1)).count();
            long start = System.nanoTime();
            while (received < count) {
                received += consumer.poll(Duration.ofMinutes(1)).count();
            }
            report("consume", start, consumer.metrics());
        }
    }

    private static void report(String phase, long start, Map<MetricName, ? extends Metric> metrics) {
        double longestThrottle = metrics.values().stream()
            .filter(metric -> metric.metricName().name().endsWith("-throttle-time-max"))
            .mapToDouble(metric -> (double) metric.metricValue()).max().orElseThrow();
        System.out.println(phase + " " + (System.nanoTime() - start) / 1e9 + " " + longestThrottle / 1000);
    }
}
