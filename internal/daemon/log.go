package daemon

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logLevels has the values of --log-level.
var logLevels = map[string]zapcore.Level{
	// This lets client-go's verbose lines through, which zapr logs at minus their
	// verbosity. From 6 up they hold whole requests, and so could hold a Secret.
	"all":     -4,
	"debug":   zapcore.DebugLevel,
	"info":    zapcore.InfoLevel,
	"warn":    zapcore.WarnLevel,
	"warning": zapcore.WarnLevel,
	"error":   zapcore.ErrorLevel,
	"none":    zapcore.FatalLevel,
}

// newLogger returns a logger that writes one JSON object a line. After the first
// 100 lines with one message in a second it keeps one in 100, so that a burst of
// Services cannot fill a node's disk.
func newLogger(w io.Writer, level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
	format.EncodeDuration = zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(w)), level)
	if level > zapcore.DebugLevel {
		core = zapcore.NewSamplerWithOptions(core, time.Second, 100, 100)
	}
	return zap.New(core)
}
