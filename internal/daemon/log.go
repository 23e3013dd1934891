package daemon

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// LogLevel is the value of --log-level. The zero value is info.
type LogLevel zapcore.Level

const (
	// levelAll lets client-go's verbose lines through, which zapr logs at minus their
	// verbosity. From 6 up they hold whole requests, and so could hold a Secret.
	levelAll  = LogLevel(-4)
	levelNone = LogLevel(zapcore.FatalLevel)
)

// Set implements flag.Value.
func (l *LogLevel) Set(text string) error {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "all":
		*l = levelAll
	case "debug":
		*l = LogLevel(zapcore.DebugLevel)
	case "info":
		*l = LogLevel(zapcore.InfoLevel)
	case "warn", "warning":
		*l = LogLevel(zapcore.WarnLevel)
	case "error":
		*l = LogLevel(zapcore.ErrorLevel)
	case "none":
		*l = levelNone
	default:
		return errors.New("want all, debug, info, warn, error or none")
	}
	return nil
}

func (l LogLevel) String() string {
	switch l {
	case levelAll:
		return "all"
	case levelNone:
		return "none"
	default:
		return zapcore.Level(l).String()
	}
}

// newLogger returns a logger that writes one JSON object a line. After the first
// 100 lines with one message in a second it keeps one in 100, so that a burst of
// Services cannot fill a node's disk.
func newLogger(w io.Writer, level LogLevel) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
	format.EncodeDuration = zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(w)), zapcore.Level(level))
	if zapcore.Level(level) > zapcore.DebugLevel {
		core = zapcore.NewSamplerWithOptions(core, time.Second, 100, 100)
	}
	return zap.New(core)
}

// routeKlog sends client-go's log lines to log. Call it before any goroutine starts.
func routeKlog(log *zap.Logger) {
	klog.SetLoggerWithOptions(zapr.NewLogger(log.Named("client-go")), klog.ContextualLogger(true))
}
