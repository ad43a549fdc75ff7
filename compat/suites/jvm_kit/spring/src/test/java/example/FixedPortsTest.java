package example;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import dev.ottla.Fault;
import dev.ottla.Ottla;
import dev.ottla.spring.EmbeddedOttla;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.test.annotation.DirtiesContext;

/** For Ottla only. The suite has a network namespace of its own, where these ports are free. */
@SpringBootTest(properties = "spring.kafka.bootstrap-servers=localhost:19092")
@EmbeddedOttla(
    count = 2,
    ports = {19092, 19095},
    topics = "orders")
@DirtiesContext(classMode = DirtiesContext.ClassMode.AFTER_EACH_TEST_METHOD)
class FixedPortsTest {
  @Autowired KafkaTemplate<String, String> template;
  @Autowired Billing billing;
  @Autowired Ottla kafka;

  @Test
  void theBrokersHaveThePorts() throws InterruptedException {
    template.send("orders", "tea");

    assertThat(kafka.bootstrapServers()).isEqualTo("127.0.0.1:19092,127.0.0.1:19095");
    assertThat(billing.billed().poll(120, SECONDS)).isEqualTo("tea");
  }

  @Test
  void aLostReplyBillsOnce() {
    kafka.addFault(Fault.loseReply().api("Produce").topic("orders"));

    template.send("orders", "tea").join();
    kafka.waitUntilCaughtUp("billing");

    assertThat(kafka.faults().get(0).fired()).isOne();
    assertThat(billing.billed()).containsExactly("tea");
  }
}
