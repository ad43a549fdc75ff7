// The round trip with Sarama 1.38. The arguments are VERSION CODEC ACTION SERVERS TOPIC [COUNT].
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

	"github.com/Shopify/sarama"
)

func main() {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	// A new topic has no leader for a moment, and a new coordinator is loading.
	config.Metadata.Retry.Max = 40
	version, err := sarama.ParseKafkaVersion(os.Args[1])
	if err = errors.Join(err, config.Producer.Compression.UnmarshalText([]byte(os.Args[2]))); err != nil {
		log.Fatal(err)
	}
	config.Version = version
	client, err := sarama.NewClient(strings.Split(os.Args[4], ","), config)
	if err != nil {
		log.Fatal(err)
	}
	actions := map[string]func(sarama.Client, string) error{"produce": produce, "consume": consume}
	if err := actions[os.Args[3]](client, os.Args[5]); err != nil {
		log.Fatal(err)
	}
}

func produce(client sarama.Client, name string) error {
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		messages = append(messages, &sarama.ProducerMessage{Topic: name, Value: sarama.StringEncoder(lines.Text())})
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func consume(client sarama.Client, name string) error {
	count, err := strconv.Atoi(os.Args[6])
	if err != nil {
		return err
	}
	group, err := sarama.NewConsumerGroupFromClient(name, client)
	if err != nil {
		return err
	}
	return errors.Join(group.Consume(context.Background(), []string{name}, printer(count)), group.Close())
}

// printer prints this many records of the topic's one partition, commits them, and ends the session.
type printer int

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (count printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for range count {
		message, open := <-claim.Messages()
		if !open {
			break
		}
		fmt.Printf("%s\n", message.Value)
		session.MarkMessage(message, "")
	}
	session.Commit()
	return nil
}
