// The round trip with Segment's kafka-go.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go"
)

func main() {
	actions := map[string]func(context.Context, []string, string) error{
		"create": create, "produce": produce, "consume": consume,
	}
	brokers := strings.Split(os.Args[2], ",")
	if err := actions[os.Args[1]](context.Background(), brokers, os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func create(ctx context.Context, brokers []string, name string) error {
	client := kafka.Client{Addr: kafka.TCP(brokers...)}
	topics := []kafka.TopicConfig{{Topic: name, NumPartitions: 3, ReplicationFactor: 1}}
	response, err := client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: topics})
	if err != nil {
		return err
	}
	return response.Errors[name]
}

func produce(ctx context.Context, brokers []string, name string) error {
	var messages []kafka.Message
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), "=")
		messages = append(messages, kafka.Message{Key: []byte(key), Value: []byte(value)})
	}
	writer := kafka.Writer{
		Addr: kafka.TCP(brokers...), Topic: name, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll,
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func consume(ctx context.Context, brokers []string, name string) error {
	count, err := strconv.Atoi(os.Args[4])
	if err != nil {
		return err
	}
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: brokers, GroupID: name, Topic: name})
	for range count {
		// In a group, ReadMessage also commits.
		message, err := reader.ReadMessage(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%s=%s\n", message.Key, message.Value)
	}
	return reader.Close()
}
