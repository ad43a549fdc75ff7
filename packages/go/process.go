package ottla

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const stopTimeout = 30 * time.Second

type readyFile struct {
	Bootstrap string `json:"bootstrap"`
	HTTP      string `json:"http"`
	Token     string `json:"token"`
	CAFile    string `json:"ca_file"`
	Registry  string `json:"registry"`
}

// process is the running program. It ends when its standard input closes, so it cannot outlive this process.
type process struct {
	command *exec.Cmd
	input   io.Closer
	log     logTail
	exited  chan struct{}
	stopped atomic.Bool
}

func startProcess(flags []string, timeout time.Duration) (*process, readyFile, error) {
	program, err := findProgram()
	if err != nil {
		return nil, readyFile{}, err
	}
	var random [12]byte
	if _, err := rand.Read(random[:]); err != nil {
		return nil, readyFile{}, fmt.Errorf("ottla: cannot name the ready file: %w", err)
	}
	readyPath := filepath.Join(os.TempDir(), fmt.Sprintf("ottla-ready-%x.json", random))
	defer os.Remove(readyPath)

	// Ottla prints its start-up message once the ready file is there.
	output := &firstWrite{done: make(chan struct{})}
	p := &process{exited: make(chan struct{})}
	p.command = exec.Command(program, append([]string{"--exit-with-stdin", "--ready-file=" + readyPath}, flags...)...)
	p.command.Stdout, p.command.Stderr = output, &p.log
	p.command.Env = environment()
	p.command.SysProcAttr = detached()
	// A wrapper script's children may hold the output open after it has been killed.
	p.command.WaitDelay = time.Second
	if p.input, err = p.command.StdinPipe(); err == nil {
		err = p.command.Start()
	}
	if err != nil {
		return nil, readyFile{}, fmt.Errorf("ottla: cannot run the program: %w", err)
	}
	go func() {
		// The outcome is read from ProcessState.
		_ = p.command.Wait()
		close(p.exited)
	}()
	ready, err := p.waitUntilReady(output.done, readyPath, timeout)
	return p, ready, err
}

func (p *process) waitUntilReady(printed <-chan struct{}, path string, timeout time.Duration) (readyFile, error) {
	var ready readyFile
	select {
	case <-printed:
	case <-p.exited:
	case <-time.After(timeout):
		p.end(time.Second)
		return ready, fmt.Errorf("ottla: %w: not ready within %v: raise StartTimeout\n%v", ErrTimeout, timeout, &p.log)
	}
	if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, &ready) != nil {
		p.end(stopTimeout)
		return ready, p.failure(fmt.Sprintf("%q ended at its start", p.command.Path))
	}
	return ready, nil
}

func (p *process) stop() error {
	isFirst := !p.stopped.Swap(true)
	inTime := p.end(stopTimeout)
	switch {
	case isFirst && !inTime:
		return fmt.Errorf("ottla: %w: killed, as it did not stop in %v\n%v", ErrTimeout, stopTimeout, &p.log)
	case isFirst && !p.command.ProcessState.Success():
		return p.failure("the cluster ended")
	}
	return nil
}

func (p *process) checkRunning() error {
	if p.stopped.Load() {
		return errors.New("ottla: the cluster has been stopped")
	}
	select {
	case <-p.exited:
		return p.failure("the cluster ended")
	default:
		return nil
	}
}

// end closes the program's input. It returns false if the program did not end in time, and was killed.
func (p *process) end(timeout time.Duration) bool {
	// Closing and killing fail only if the program has already ended.
	_ = p.input.Close()
	select {
	case <-p.exited:
		return true
	case <-time.After(timeout):
		_ = p.command.Process.Kill()
		<-p.exited
		return false
	}
}

// failure returns an error that begins with Ottla's own last line, if it printed one. The program must have exited.
func (p *process) failure(summary string) error {
	log := p.log.String()
	last := strings.LastIndex(log, "\n") + 1
	if strings.HasPrefix(log[last:], "ottla: ") {
		return errors.New(strings.TrimSpace(log[last:] + "\n" + log[:last]))
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("ottla: %s, with %v\n%s", summary, p.command.ProcessState, log)))
}

func findProgram() (string, error) {
	if given := os.Getenv("OTTLA_BIN"); given != "" {
		if info, err := os.Stat(given); err != nil || info.IsDir() {
			return "", fmt.Errorf("ottla: OTTLA_BIN is %q, which is not a file: give an absolute path, or unset it", given)
		}
		return filepath.Abs(given)
	}
	program, err := exec.LookPath("ottla")
	if err != nil {
		const remedy = "put ottla on the PATH, or set OTTLA_BIN to it"
		return "", fmt.Errorf("ottla: the program for %s/%s is missing: %s: %w", runtime.GOOS, runtime.GOARCH, remedy, err)
	}
	return program, nil
}

// environment leaves out Ottla's option variables, which were meant for some other cluster.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "OTTLA_") && !strings.HasPrefix(variable, "OTTLA_LOG=")
	})
}

// firstWrite is a writer that discards its input, and closes done at the first write.
type firstWrite struct {
	once sync.Once
	done chan struct{}
}

func (w *firstWrite) Write(content []byte) (int, error) {
	w.once.Do(func() { close(w.done) })
	return len(content), nil
}
