import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Takes each case of its input, as suite.py describes. */
public class Cases {
    private static final TopicPartition ORDERS = new TopicPartition("orders", 0);

    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            var fields = new HashMap<String, String>();
            Arrays.stream(line.split("\t")).map(field -> field.split("=", 2)).forEach(it -> fields.put(it[0], it[1]));
            try {
                System.out.println(roundTrip(fields));
            } catch (Exception error) {
                for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                    System.out.print(cause.toString().replace('\n', ' ') + " ");
                }
                System.out.println();
            }
        });
    }

    private static String roundTrip(Map<String, String> fields) throws Exception {
        var value = new byte[200_000];
        new Random().nextBytes(value);
        var record = new ProducerRecord<byte[], byte[]>(ORDERS.topic(), value);
        long offset;
        try (var producer = new KafkaProducer<>(settings(fields), new ByteArraySerializer(), new ByteArraySerializer())) {
            offset = producer.send(record).get().offset();
            long pause = Long.parseLong(fields.get("pause"));
            if (pause > 0) {
                Thread.sleep(pause * 1000);
                offset = producer.send(record).get().offset();
                if (!hasReauthenticated(producer)) {
                    return "the session was not renewed";
                }
            }
        }
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings(fields), bytes, bytes)) {
            consumer.assign(List.of(ORDERS));
            consumer.seek(ORDERS, offset);
            return Arrays.equals(consumer.poll(Duration.ofMinutes(1)).iterator().next().value(), value) ? "ok" : "changed";
        }
    }

    private static boolean hasReauthenticated(KafkaProducer<?, ?> producer) {
        return producer.metrics().values().stream()
            .filter(metric -> metric.metricName().name().equals("successful-reauthentication-total"))
            .anyMatch(metric -> (double) metric.metricValue() > 0);
    }

    private static Map<String, Object> settings(Map<String, String> fields) {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", fields.get("servers"));
        settings.put("security.protocol", fields.get("protocol"));
        settings.put("enable.idempotence", false);
        settings.put("fetch.max.wait.ms", 10);
        settings.put("ssl.truststore.type", "PEM");
        settings.put("ssl.truststore.location", fields.get("folder") + "/" + fields.get("authority") + ".crt");
        if (!fields.get("certificate").isEmpty()) {
            settings.put("ssl.keystore.type", "PEM");
            settings.put("ssl.keystore.location", fields.get("folder") + "/" + fields.get("certificate") + ".pem");
        }
        if (!fields.get("mechanism").isEmpty()) {
            String login = switch (fields.get("mechanism")) {
                case "PLAIN" -> "plain.PlainLoginModule required username=\"%s\" password=\"%s\";";
                case "OAUTHBEARER" -> "oauthbearer.OAuthBearerLoginModule required "
                    + "unsecuredLoginStringClaim_sub=\"%s\" unsecuredLoginStringClaim_scope=\"%s\";";
                default -> "scram.ScramLoginModule required username=\"%s\" password=\"%s\";";
            };
            String password = fields.get("password").replace("\"", "\\\"");
            settings.put("sasl.mechanism", fields.get("mechanism"));
            settings.put("sasl.jaas.config", "org.apache.kafka.common.security." + login.formatted(fields.get("user"), password));
        }
        return settings;
    }
}
