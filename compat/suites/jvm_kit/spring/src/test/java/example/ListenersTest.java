package example;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ottla.spring.EmbeddedOttla;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.KafkaTemplate;

/** For Ottla only. This is how tests fixed a port while Spring's broker had ZooKeeper. */
@SpringBootTest(properties = "spring.kafka.bootstrap-servers=localhost:29092")
@EmbeddedOttla(
    topics = "orders",
    partitions = 1,
    brokerProperties = {"listeners=PLAINTEXT://localhost:29092", "port=29092"})
class ListenersTest {
  @Autowired KafkaTemplate<String, String> template;
  @Autowired Billing billing;

  @Test
  void theBrokerHasThePort() throws InterruptedException {
    template.send("orders", "tea");

    assertThat(billing.billed().poll(120, SECONDS)).isEqualTo("tea");
  }
}
