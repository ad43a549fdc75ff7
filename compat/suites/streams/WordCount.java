import java.util.List;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/** Arguments: BOOTSTRAP STATE_DIR [WORD]. It hangs for ever once it has counted WORD. */
public class WordCount {
    public static void main(String[] arguments) {
        String fatalWord = arguments.length > 2 ? arguments[2] : null;
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("lines")
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word)
                .count(Materialized.as("totals"))
                .toStream()
                .peek((word, count) -> {
                    while (word.equals(fatalWord)) {
                        LockSupport.park();
                    }
                })
                .mapValues((word, count) -> word + "=" + count)
                .to("counts");

        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("application.id", "words");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache each count is sent on, so the output shows any that is skipped or repeated.
        settings.put("statestore.cache.max.bytes", 0);
        // The successor need not wait for the killed member's session to end.
        settings.put("group.instance.id", "only");
        new KafkaStreams(builder.build(), settings).start();
    }
}
