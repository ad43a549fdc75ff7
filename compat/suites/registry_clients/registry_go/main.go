// A job of the suite, with franz-go and its package sr.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

var (
	ctx      = context.Background()
	header   sr.ConfluentHeader
	registry *sr.Client
	job      struct {
		Action, Bootstrap, Registry, Topic, Schema string
		Format                                     sr.SchemaType
		Reference                                  struct{ Name, Schema string }
		Records                                    []json.RawMessage
		Count                                      int
	}
)

func main() {
	check(json.NewDecoder(os.Stdin).Decode(&job))
	registry = must(sr.NewClient(sr.URLs(job.Registry)))
	brokers := kgo.SeedBrokers(strings.Split(job.Bootstrap, ",")...)
	if job.Action == "produce" {
		produce(must(kgo.NewClient(brokers, kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))))
	} else {
		start := map[string]map[int32]kgo.Offset{job.Topic: {0: kgo.NewOffset().AtStart()}}
		consume(must(kgo.NewClient(brokers, kgo.ConsumePartitions(start))))
	}
}

func produce(client *kgo.Client) {
	defer client.Close()
	name := job.Reference.Name
	customer := must(registry.CreateSchema(ctx, name, sr.Schema{Schema: job.Reference.Schema, Type: job.Format}))
	references := []sr.SchemaReference{{Name: name, Subject: name, Version: customer.Version}}
	schema := sr.Schema{Schema: job.Schema, Type: job.Format, References: references}
	order, err := registry.CreateSchema(ctx, job.Topic+"-value", schema)
	var refusal *sr.ResponseError
	if errors.As(err, &refusal) && refusal.StatusCode == http.StatusConflict {
		fmt.Println(refusal.Message)
		return
	}
	check(err)
	codec := codecOf(order.ID)
	for _, record := range job.Records {
		value := append(must(header.AppendEncode(nil, order.ID, codec.index)), codec.encode(record)...)
		check(client.ProduceSync(ctx, &kgo.Record{Topic: job.Topic, Value: value}).FirstErr())
	}
}

func consume(client *kgo.Client) {
	defer client.Close()
	for left := job.Count; left > 0; {
		fetches := client.PollRecords(ctx, left)
		check(fetches.Err())
		for _, record := range fetches.Records() {
			id, data, err := header.DecodeID(record.Value)
			check(err)
			codec := codecOf(id)
			if codec.index != nil {
				_, data, err = header.DecodeIndex(data, 1)
				check(err)
			}
			var line bytes.Buffer
			check(json.Compact(&line, codec.decode(data)))
			fmt.Println(line.String())
			left--
		}
	}
}

// A codec converts a record from JSON and to it.
type codec struct {
	encode, decode func([]byte) []byte
	index          []int
}

// codecOf uses only the texts that the registry gives for this id and for its reference.
func codecOf(id int) codec {
	order := must(registry.SchemaByID(ctx, id))
	reference := order.References[0]
	customer := must(registry.SchemaByVersion(ctx, reference.Subject, reference.Version)).Schema.Schema
	switch order.Type {
	case sr.TypeAvro:
		return avroCodec(order.Schema, customer)
	case sr.TypeProtobuf:
		return protobufCodec(map[string]string{"order.proto": order.Schema, reference.Name: customer})
	default:
		return codec{encode: bytes.Clone, decode: bytes.Clone}
	}
}

func avroCodec(order, customer string) codec {
	type record struct {
		Total    int `avro:"total" json:"total"`
		Customer struct {
			Name string `avro:"name" json:"name"`
		} `avro:"customer" json:"customer"`
		Note string `avro:"note" json:"note,omitempty"`
	}
	var known avro.SchemaCache
	must(avro.ParseWithCache(customer, "", &known))
	schema := must(avro.ParseWithCache(order, "", &known))
	return codec{
		encode: func(text []byte) []byte {
			var value record
			check(json.Unmarshal(text, &value))
			return must(avro.Marshal(schema, value))
		},
		decode: func(data []byte) []byte {
			var value record
			check(avro.Unmarshal(schema, data, &value))
			return must(json.Marshal(value))
		},
	}
}

func protobufCodec(files map[string]string) codec {
	resolver := protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)}
	compiler := protocompile.Compiler{Resolver: &resolver}
	message := dynamicpb.NewMessage(must(compiler.Compile(ctx, "order.proto"))[0].Messages().Get(0))
	return codec{
		encode: func(text []byte) []byte {
			check(protojson.Unmarshal(text, message))
			return must(proto.Marshal(message))
		},
		decode: func(data []byte) []byte {
			check(proto.Unmarshal(data, message))
			return must(protojson.Marshal(message))
		},
		index: []int{0},
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
