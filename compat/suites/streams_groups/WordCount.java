import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import java.util.TreeSet;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsMetadata;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Arguments: BOOTSTRAP APPLICATION INSTANCE DIRECTORY. It counts the words of APPLICATION-lines.
 *
 * <p>The first instance to count the word "fatal" writes its name to DIRECTORY/hung, and hangs for ever. For each line
 * of its input it prints which endpoint has which partitions, and at the end of its input it closes.
 */
public class WordCount {
    public static void main(String[] arguments) throws IOException {
        String application = arguments[1];
        String instance = arguments[2];
        Path directory = Path.of(arguments[3]);
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(application + "-lines")
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word)
                .count(Materialized.as("totals"))
                .toStream()
                .peek((word, count) -> {
                    if (word.equals("fatal")) {
                        hangIfFirst(directory.resolve("hung"), instance);
                    }
                })
                .mapValues((word, count) -> word + "=" + count)
                .to(application + "-counts");

        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", application);
        settings.put("client.id", instance);
        settings.put("state.dir", directory.resolve(instance).toString());
        // Nothing listens or connects there: the members only tell each other.
        settings.put("application.server", instance + ".invalid:1");
        settings.put("group.protocol", "streams");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache each count is sent on, so the output shows any that is skipped or repeated.
        settings.put("statestore.cache.max.bytes", 0);

        try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
            streams.start();
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            while (input.readLine() != null) {
                System.out.println(streams.state().isRunningOrRebalancing() ? endpoints(streams) : streams.state());
            }
        }
    }

    private static String endpoints(KafkaStreams streams) {
        TreeSet<String> words = new TreeSet<>();
        for (StreamsMetadata client : streams.metadataForAllStreamsClients()) {
            client.topicPartitions().forEach(partition -> words.add(client.host() + "=" + partition));
        }
        return String.join(" ", words);
    }

    private static void hangIfFirst(Path marker, String instance) {
        if (Files.exists(marker)) {
            return;
        }
        try {
            Files.writeString(marker, instance);
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
        while (true) {
            LockSupport.park();
        }
    }
}
