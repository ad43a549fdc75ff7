import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;

/**
 * The group "billing", which reads "orders" for as long as the JVM runs.
 *
 * <p>The system property "style" is spring, auto, manual or never, by how it commits, and "members" is its size. With
 * "static" its members have instance ids. Those that start with "kafka." are the consumers' settings.
 */
final class Application {
  static final int MEMBERS = Integer.getInteger("members", 1);
  /** Each value as it arrives, and any exception that ends a consumer. */
  static final BlockingQueue<String> RECEIVED = new LinkedBlockingQueue<>();

  static void start() {
    String style = System.getProperty("style");
    if (style.equals("spring")) {
      new AnnotationConfigApplicationContext(Spring.class);
      return;
    }
    for (int member = 0; member < MEMBERS; member++) {
      var settings = settings("member-" + member);
      settings.put("enable.auto.commit", style.equals("auto"));
      new Thread(() -> consume(settings, style.equals("manual"))).start();
    }
  }

  private static void consume(Map<String, Object> settings, boolean commitsAfterEachPoll) {
    try (var consumer = new KafkaConsumer<String, String>(settings)) {
      consumer.subscribe(List.of("orders"));
      while (true) {
        consumer.poll(Duration.ofMillis(200)).forEach(record -> RECEIVED.add(record.value()));
        if (commitsAfterEachPoll) {
          consumer.commitSync();
        }
      }
    } catch (RuntimeException failure) {
      RECEIVED.add(failure.toString());
    }
  }

  private static Map<String, Object> settings(String instance) {
    var settings = new HashMap<String, Object>();
    settings.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
    settings.put("group.id", "billing");
    settings.put("key.deserializer", StringDeserializer.class);
    settings.put("value.deserializer", StringDeserializer.class);
    if (Boolean.getBoolean("static")) {
      settings.put("group.instance.id", instance);
    }
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("kafka.")) {
        settings.put(name.substring("kafka.".length()), System.getProperty(name));
      }
    }
    return settings;
  }

  @Configuration
  @EnableKafka
  static class Spring {
    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
      var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
      factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(settings("listener")));
      factory.setConcurrency(MEMBERS);
      return factory;
    }

    @KafkaListener(topics = "orders")
    void bill(String order) {
      RECEIVED.add(order);
    }
  }
}
