package ottla

import (
	"encoding/json"
	"fmt"
	"time"
)

const pageRecords = 10_000

// NewRecord is a record to write. A nil Key or Value is null.
type NewRecord struct {
	Key, Value []byte
	Headers    []Header
	// Partition is by default where the Java client would put the key.
	Partition *int
	// Timestamp is by default now.
	Timestamp time.Time
	// With a schema, the Key or Value is JSON, which is written as that schema's serializer would.
	KeySchema, ValueSchema *Schema
}

// Schema is a schema of the registry. Its zero value is the latest of TOPIC-key or TOPIC-value.
type Schema struct {
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
	ID      int    `json:"id,omitempty"`
	// With a GUID, the record names its schema in a header.
	GUID string `json:"guid,omitempty"`
	// Message is the full name of a Protobuf message. The default is the schema's first.
	Message string `json:"message,omitempty"`
	Type    string `json:"type,omitempty"` // "AVRO", "PROTOBUF" or "JSON"
}

// Record is a record that has been read. A nil Key or Value is null.
type Record struct {
	Position
	Key, Value []byte
	Headers    []Header
	Timestamp  time.Time
	// In a decoded record, a Key or Value with a schema is JSON. An error says why one is still its bytes.
	KeySchema, ValueSchema *Schema
	KeyError, ValueError   string
}

// Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Position is where a record is in its topic.
type Position struct {
	Partition int
	Offset    int64
}

// WriteRecords writes to a topic that exists, with acks=all. It returns where each record went.
func (c *Cluster) WriteRecords(topic string, records ...NewRecord) ([]Position, error) {
	encoded := make([]fields, len(records))
	for i, record := range records {
		encoded[i] = record.encode()
	}
	var positions []Position
	err := c.post(route("topics", topic, "records"), fields{"records": encoded}, &positions)
	return positions, err
}

// ReadRecords returns what a read_committed consumer can read now, by partition and then offset.
func (c *Cluster) ReadRecords(topic string) ([]Record, error) { return c.readTopic(topic, false) }

// ReadPartition is [Cluster.ReadRecords] for one partition, from this offset on.
func (c *Cluster) ReadPartition(topic string, partition int, offset int64) ([]Record, error) {
	return c.readPartition(topic, Position{partition, offset}, false)
}

// ReadDecodedRecords is [Cluster.ReadRecords], but a key or value that has a schema in the registry is its data as JSON.
func (c *Cluster) ReadDecodedRecords(topic string) ([]Record, error) { return c.readTopic(topic, true) }

// ReadDecodedPartition is [Cluster.ReadDecodedRecords] for one partition, from this offset on.
func (c *Cluster) ReadDecodedPartition(topic string, partition int, offset int64) ([]Record, error) {
	return c.readPartition(topic, Position{partition, offset}, true)
}

func (c *Cluster) readTopic(topic string, decode bool) ([]Record, error) {
	ends, err := c.endOffsets(topic)
	var records []Record
	for partition := 0; err == nil && partition < len(ends); partition++ {
		records, err = c.appendRecords(records, topic, Position{partition, 0}, ends[partition], decode)
	}
	return records, err
}

func (c *Cluster) readPartition(topic string, from Position, decode bool) ([]Record, error) {
	ends, err := c.endOffsets(topic)
	if err != nil {
		return nil, err
	}
	return c.appendRecords(nil, topic, from, ends[from.Partition], decode)
}

func (c *Cluster) endOffsets(topic string) (map[int]int64, error) {
	var described struct {
		Partitions []struct {
			Partition int
			EndOffset int64 `json:"end_offset"`
		}
	}
	err := c.get(route("topics", topic), &described)
	ends := map[int]int64{}
	for _, each := range described.Partitions {
		ends[each.Partition] = each.EndOffset
	}
	return ends, err
}

func (c *Cluster) appendRecords(records []Record, topic string, from Position, end int64, decode bool) ([]Record, error) {
	path := route("topics", topic, "partitions", from.Partition, "records")
	for offset := from.Offset; ; {
		var page struct {
			Records    []recordJSON
			NextOffset int64 `json:"next_offset"`
		}
		query := fmt.Sprintf("?offset=%d&limit=%d&decode=%t", offset, pageRecords, decode)
		if err := c.get(path+query, &page); err != nil {
			return nil, err
		}
		for _, record := range page.Records {
			records = append(records, record.decode())
		}
		// An open transaction stops the pages before the end.
		if page.NextOffset <= offset || page.NextOffset >= end {
			return records, nil
		}
		offset = page.NextOffset
	}
}

func (r NewRecord) encode() fields {
	headers := make([]fields, len(r.Headers))
	for i, header := range r.Headers {
		headers[i] = encodePair([]byte(header.Key), header.Value)
	}
	encoded := encodePair(r.Key, r.Value)
	encoded["headers"], encoded["partition"] = headers, r.Partition
	encoded["key_schema"], encoded["value_schema"] = r.KeySchema, r.ValueSchema
	if !r.Timestamp.IsZero() {
		encoded["timestamp"] = r.Timestamp.UnixMilli()
	}
	return encoded
}

// encodePair relies on encoding/json, which writes bytes as Base64 and nil as null.
func encodePair(key, value []byte) fields {
	if value == nil {
		return fields{"key_base64": key, "value": nil}
	}
	return fields{"key_base64": key, "value_base64": value}
}

// pairJSON is a key and a value as Ottla gives them: as data if they have a schema, as text if they are UTF-8, and
// otherwise as Base64.
type pairJSON struct {
	Key, Value  json.RawMessage
	KeySchema   *Schema `json:"key_schema"`
	ValueSchema *Schema `json:"value_schema"`
	KeyBase64   []byte  `json:"key_base64"`
	ValueBase64 []byte  `json:"value_base64"`
}

type recordJSON struct {
	Position
	pairJSON
	Headers    []pairJSON
	Timestamp  *int64
	KeyError   string `json:"key_error"`
	ValueError string `json:"value_error"`
}

func (r recordJSON) decode() Record {
	record := Record{Position: r.Position, Key: r.key(), Value: r.value()}
	record.KeySchema, record.KeyError = r.KeySchema, r.KeyError
	record.ValueSchema, record.ValueError = r.ValueSchema, r.ValueError
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, Header{string(h.key()), h.value()})
	}
	if r.Timestamp != nil {
		record.Timestamp = time.UnixMilli(*r.Timestamp)
	}
	return record
}

func (p pairJSON) key() []byte   { return content(p.Key, p.KeySchema, p.KeyBase64) }
func (p pairJSON) value() []byte { return content(p.Value, p.ValueSchema, p.ValueBase64) }

func content(field json.RawMessage, schema *Schema, bytes []byte) []byte {
	if schema != nil {
		return field
	}
	var text *string
	if json.Unmarshal(field, &text) == nil && text != nil {
		return []byte(*text)
	}
	return bytes
}
