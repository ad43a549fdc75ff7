import java.io.IOException;
import java.util.function.Supplier;
import org.testcontainers.kafka.ConfluentKafkaContainer;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.lifecycle.Startable;
import org.testcontainers.utility.DockerImageName;

/** Starts the image with one of the Kafka classes of Testcontainers for Java. */
public class Start {
    @SuppressWarnings("deprecation")
    public static void main(String[] arguments) throws IOException {
        var image = DockerImageName.parse(arguments[0]);
        var confluent = image.asCompatibleSubstituteFor("confluentinc/cp-kafka");
        switch (arguments[1]) {
            case "apache" -> {
                var kafka = new KafkaContainer(image.asCompatibleSubstituteFor("apache/kafka"));
                serve(kafka, kafka::getBootstrapServers);
            }
            case "confluent" -> {
                var kafka = new ConfluentKafkaContainer(confluent);
                serve(kafka, kafka::getBootstrapServers);
            }
            case "deprecated-zookeeper" -> {
                var kafka = new org.testcontainers.containers.KafkaContainer(confluent);
                serve(kafka, kafka::getBootstrapServers);
            }
            case "deprecated-kraft" -> {
                var kafka = new org.testcontainers.containers.KafkaContainer(confluent).withKraft();
                serve(kafka, kafka::getBootstrapServers);
            }
            default -> throw new IllegalArgumentException(arguments[1]);
        }
    }

    private static void serve(Startable kafka, Supplier<String> bootstrap) throws IOException {
        try (kafka) {
            kafka.start();
            System.out.println(bootstrap.get());
            System.in.readAllBytes();
        }
    }
}
