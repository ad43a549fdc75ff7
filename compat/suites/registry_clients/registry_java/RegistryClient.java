import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.ParsedSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.entities.SchemaReference;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.exceptions.RestClientException;
import org.apache.flink.avro.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.avro.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.avro.shaded.org.apache.avro.Schema;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumReader;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumWriter;
import org.apache.flink.avro.shaded.org.apache.avro.io.DecoderFactory;
import org.apache.flink.avro.shaded.org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A job of the suite, with Confluent's Java client. The jar lacks its serializers, so this frames the records. */
public class RegistryClient {
    static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

    final JsonNode job;
    final String topic;
    final Map<String, Object> config;
    final CachedSchemaRegistryClient registry;

    RegistryClient(JsonNode job) {
        this.job = job;
        topic = job.get("topic").asText();
        config = Map.of("bootstrap.servers", job.get("bootstrap").asText());
        registry = new CachedSchemaRegistryClient(job.get("registry").asText(), 100);
    }

    public static void main(String[] arguments) throws Exception {
        var client = new RegistryClient(new ObjectMapper().readTree(System.in));
        if (client.job.get("action").asText().equals("produce")) {
            client.produce();
        } else {
            client.consume();
        }
    }

    void produce() throws Exception {
        String subject = topic + "-value";
        ParsedSchema schema = parseWithReference();
        boolean isCompatible = registry.testCompatibility(subject, schema);
        int id;
        try {
            id = registry.register(subject, schema);
        } catch (RestClientException error) {
            if (error.getStatus() != 409 || isCompatible) {
                throw error;
            }
            OUT.println(error.getMessage());
            return;
        }
        if (registry.getSchemaMetadata(subject, registry.getVersion(subject, schema)).getId() != id) {
            throw new AssertionError("a look-up gives another id than " + id);
        }
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (JsonNode record : job.get("records")) {
                byte[] value = encode(id, (Schema) schema.rawSchema(), record);
                producer.send(new ProducerRecord<>(topic, 0, null, value)).get();
            }
        }
    }

    /** The client fetches the reference from the registry to parse the schema. */
    ParsedSchema parseWithReference() throws Exception {
        String name = job.at("/reference/name").asText();
        var customer = new AvroSchema(job.at("/reference/schema").asText());
        registry.register(name, customer);
        var reference = new SchemaReference(name, name, registry.getVersion(name, customer));
        return registry.parseSchema("AVRO", job.get("schema").asText(), List.of(reference)).orElseThrow();
    }

    static byte[] encode(int id, Schema schema, JsonNode json) throws Exception {
        var decoder = DecoderFactory.get().jsonDecoder(schema, json.toString());
        var record = new GenericDatumReader<>(schema).read(null, decoder);
        var bytes = new ByteArrayOutputStream();
        bytes.write(ByteBuffer.allocate(5).put((byte) 0).putInt(id).array());
        new GenericDatumWriter<>(schema).write(record, EncoderFactory.get().directBinaryEncoder(bytes, null));
        return bytes.toByteArray();
    }

    void consume() throws Exception {
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            int count = job.get("count").asInt();
            while (consumer.position(partition) < count) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    if (record.offset() < count) {
                        OUT.println(decode(record.value()));
                    }
                }
            }
        }
    }

    Object decode(byte[] value) throws Exception {
        var schema = (Schema) registry.getSchemaById(ByteBuffer.wrap(value).getInt(1)).rawSchema();
        var data = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null);
        return new GenericDatumReader<>(schema).read(null, data);
    }
}
