import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;

/** The round trip with Spring for Apache Kafka. */
public final class RoundTrip {
  public static void main(String[] arguments) throws InterruptedException {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", arguments[1], "auto.offset.reset", "earliest");
    String name = arguments[2];
    switch (arguments[0]) {
      case "create" -> create(settings, name);
      case "produce" -> produce(settings, name);
      case "consume" -> consume(settings, name, Integer.parseInt(arguments[3]));
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }

  private static void create(Map<String, Object> settings, String name) {
    new KafkaAdmin(settings).createOrModifyTopics(TopicBuilder.name(name).partitions(3).build());
  }

  private static void produce(Map<String, Object> settings, String name) {
    var text = new StringSerializer();
    var producers = new DefaultKafkaProducerFactory<>(settings, text, text);
    var template = new KafkaTemplate<>(producers);
    new BufferedReader(new InputStreamReader(System.in))
        .lines()
        .map(line -> line.split("="))
        .map(pair -> template.send(name, pair[0], pair[1]))
        .toList()
        .forEach(CompletableFuture::join);
    producers.destroy();
  }

  private static void consume(Map<String, Object> settings, String name, int count)
      throws InterruptedException {
    var left = new CountDownLatch(count);
    MessageListener<String, String> listener =
        record -> {
          System.out.println(record.key() + "=" + record.value());
          left.countDown();
        };
    var properties = new ContainerProperties(name);
    properties.setGroupId(name);
    properties.setMessageListener(listener);
    var text = new StringDeserializer();
    var consumers = new DefaultKafkaConsumerFactory<>(settings, text, text);
    var container = new KafkaMessageListenerContainer<>(consumers, properties);
    container.start();
    left.await();
    container.stop();
  }
}
