package ottla_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ottla"
)

// With this variable, the test program plays another part.
const role = "KIT_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(role) {
	case "runner":
		fmt.Println(must(ottla.New()).URL())
		time.Sleep(10 * time.Minute)
	case "hanging program":
		time.Sleep(10 * time.Minute)
	default:
		m.Run()
	}
}

// newTemporary returns an empty folder, in which new processes keep their temporary files.
func newTemporary(t *testing.T) string {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	t.Setenv("TMP", folder)
	return folder
}

func TestTheEndOfATestRemovesTheDataAndEndsTheControls(t *testing.T) {
	temporary := newTemporary(t)
	var kafka *ottla.Cluster

	t.Run("inner", func(t *testing.T) {
		kafka = ottla.Start(t)
		equal(t, len(must(os.ReadDir(temporary))), 1)
	})

	equal(t, len(must(os.ReadDir(temporary))), 0)
	check(t, kafka.Stop())
	fails(t, kafka.Reset(), "has been stopped")
}

func TestAKilledProcessLeavesNoData(t *testing.T) {
	temporary := newTemporary(t)
	t.Setenv(role, "runner")
	runner := exec.Command(must(os.Executable()))
	output := bufio.NewReader(must(runner.StdoutPipe()))
	check(t, runner.Start())
	must(output.ReadString('\n'))
	before := must(os.ReadDir(temporary))

	check(t, runner.Process.Kill())
	must(runner.Process.Wait())

	equal(t, len(before), 1)
	waitUntil(t, func() bool { return len(must(os.ReadDir(temporary))) == 0 })
}

func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the condition did not come to hold")
		}
	}
}

func TestASecuredClusterIsControlledWithItsToken(t *testing.T) {
	kafka := ottla.Start(t, ottla.SASLUser("ann", "a:b"), ottla.TLS(), ottla.Set("num.partitions", 3))
	check(t, kafka.CreateTopic("orders", 0, 0, nil))

	equal(t, must(kafka.Brokers())[0].Leads, 3)
	equal(t, strings.Contains(string(must(os.ReadFile(kafka.CAFile()))), "CERTIFICATE"), true)
	equal(t, strings.Contains(kafka.Log(), kafka.Token()), false)
}

func TestAStrictClusterOfAnotherReleaseStarts(t *testing.T) {
	kafka := ottla.Start(t, ottla.Strict(), ottla.KafkaVersion("3.9"))
	equal(t, must(kafka.Brokers())[0].State, "running")

	_, err := ottla.New(ottla.Strict(), ottla.Args("--strict"))
	fails(t, err, "'--strict' cannot be used multiple times")
}

func TestOfTwoOptionsTheLaterWins(t *testing.T) {
	kafka := ottla.Start(t, ottla.Brokers(3), ottla.TLS(), ottla.FailOn(), ottla.TLS(), ottla.Brokers(2))

	equal(t, len(must(kafka.Brokers())), 2)
}

func TestListenersFixTheBrokersPortAndLeaveTheHTTPPortFree(t *testing.T) {
	earlier := ottla.Start(t)
	check(t, earlier.Stop())
	listeners := "PLAINTEXT://" + earlier.BootstrapServers()

	for _, option := range []ottla.Option{ottla.Set("listeners", listeners), ottla.Args("--set", "listeners="+listeners)} {
		kafka := ottla.Start(t, option)

		equal(t, kafka.BootstrapServers(), earlier.BootstrapServers())
		equal(t, strings.HasSuffix(kafka.URL(), ":9080"), false)
		check(t, kafka.Stop())
	}
}

func TestTheRunnersVariablesChangeNothing(t *testing.T) {
	t.Setenv("OTTLA_BROKERS", "3")
	t.Setenv("OTTLA_HTTP", "off")

	equal(t, len(must(ottla.Start(t).Brokers())), 1)
}

// failedTest is a test that has failed, and that keeps its output and its clean-up.
type failedTest struct {
	testing.TB
	output  strings.Builder
	cleanup func()
}

func (f *failedTest) Failed() bool                    { return true }
func (f *failedTest) Cleanup(cleanup func())          { f.cleanup = cleanup }
func (f *failedTest) Logf(format string, args ...any) { fmt.Fprintf(&f.output, format, args...) }
func (f *failedTest) Error(args ...any)               { fmt.Fprint(&f.output, args...) }

func TestAFailureShowsTheFindingsTheLogAndFailOn(t *testing.T) {
	test := &failedTest{TB: t}
	kafka := ottla.Start(test, ottla.Topic("orders:2"), ottla.FailOn("hot-partition"))
	records := make([]ottla.NewRecord, 1000)
	for i := range records {
		records[i].Key = []byte("ann")
	}
	must(kafka.WriteRecords("orders", records...))
	waitUntil(t, func() bool { return len(must(kafka.Findings())) > 0 })

	test.cleanup()

	for _, part := range []string{"findings:\nnote hot-partition: ", "log:\n", "failed by --fail-on hot-partition"} {
		fails(t, errors.New(test.output.String()), part)
	}
}

func TestABadOptionIsNamed(t *testing.T) {
	for part, option := range map[string]ottla.Option{
		`may not hold ":"`:                      ottla.SASLUser("a:b", "c"),
		"ottla: invalid value '2.8'":            ottla.KafkaVersion("2.8"),
		"need the HTTP API":                     ottla.Args("--http", "off"),
		"ottla: unexpected argument '--brokrs'": ottla.Args("--brokrs=3"),
		"orders":                                ottla.Topic("orders:1:3"),
	} {
		_, err := ottla.New(option)
		fails(t, err, part)
	}
}

func TestAMissingProgramIsNamed(t *testing.T) {
	t.Setenv("OTTLA_BIN", filepath.Join(t.TempDir(), "nothing"))
	_, err := ottla.New()
	fails(t, err, "nothing\", which is not a file")

	t.Setenv("OTTLA_BIN", "")
	t.Setenv("PATH", t.TempDir())
	_, err = ottla.New()
	fails(t, err, "put ottla on the PATH, or set OTTLA_BIN")
}

func TestAStartThatHangsTimesOut(t *testing.T) {
	t.Setenv("OTTLA_BIN", must(os.Executable()))
	t.Setenv(role, "hanging program")

	_, err := ottla.New(ottla.StartTimeout(50 * time.Millisecond))

	fails(t, err, "not ready within 50ms")
	equal(t, errors.Is(err, ottla.ErrTimeout), true)
}
