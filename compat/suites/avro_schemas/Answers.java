import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;

/**
 * Prints what Confluent's client says of pairs of Avro schemas, as its registry would ask it.
 *
 * <p>Each line has texts in base64, with tabs between them. In: two schemas, and those that they refer to. Out: the two
 * stored texts, the second one normalized, and why each cannot read the stored form of the other.
 */
public class Answers {
    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().map(Answers::answer).forEach(System.out::println);
    }

    static String answer(String line) {
        List<String> texts = new ArrayList<>();
        for (String text : line.split("\t")) {
            texts.add(new String(Base64.getDecoder().decode(text), StandardCharsets.UTF_8));
        }
        Map<String, String> references = new LinkedHashMap<>();
        texts.subList(2, texts.size()).forEach(text -> references.put(text, text));
        String first = texts.get(0), second = texts.get(1);
        return String.join(
                "\t",
                attempt(() -> stored(first, references).canonicalString()),
                attempt(() -> stored(second, references).canonicalString()),
                attempt(() -> new AvroSchema(second, List.of(), references, null, true).normalize().canonicalString()),
                attempt(() -> messages(first, second, references)),
                attempt(() -> messages(second, first, references)));
    }

    static String messages(String reader, String writer, Map<String, String> references) {
        return String.join("\n", parse(reader, references).isBackwardCompatible(stored(writer, references)));
    }

    /** Returns the schema as it is read back from the store, with the text that was stored. */
    static AvroSchema stored(String text, Map<String, String> references) {
        String stored = parse(text, references).canonicalString();
        return new AvroSchema(stored, List.of(), references, null, false) {
            @Override
            public String canonicalString() {
                return stored;
            }
        };
    }

    static AvroSchema parse(String text, Map<String, String> references) {
        return new AvroSchema(text, List.of(), references, null, false);
    }

    static String attempt(Supplier<String> question) {
        String answer;
        try {
            answer = question.get();
        } catch (RuntimeException invalid) {
            answer = "invalid: " + invalid;
        }
        return Base64.getEncoder().encodeToString(answer.getBytes(StandardCharsets.UTF_8));
    }
}
