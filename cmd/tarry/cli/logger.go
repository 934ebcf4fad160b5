package cli

import (
	"io"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
)

// newLogger logs to w, as JSON or as text. Either way, what vendors said stands in JSON strings.
func newLogger(w io.Writer, asJSON bool, level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.TimeKey, config.EncodeTime = "time", zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
	config.EncodeDuration, config.ConsoleSeparator = zapcore.StringDurationEncoder, " "
	encoder := zapcore.NewConsoleEncoder(config)
	if asJSON {
		encoder = zapcore.NewJSONEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(safeLog{w})), level))
}

// safeLog escapes what zap leaves bare and a terminal would obey. Each write is a whole entry.
type safeLog struct{ io.Writer }

func (w safeLog) Write(entry []byte) (int, error) {
	_, err := w.Writer.Write(screen.SafeJSON(entry))
	return len(entry), err
}

// warningsLogger is for a worker behind a progress display. It leaves out
// warnings about one run's step, which the display shows in its own way.
func warningsLogger(w io.Writer) *zap.Logger {
	return newLogger(w, false, zapcore.WarnLevel).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return quietCore{core} }))
}

type quietCore struct{ zapcore.Core }

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	for _, subject := range []string{"call ", "step ", "run "} {
		if strings.HasPrefix(entry.Message, subject) {
			return checked
		}
	}
	return c.Core.Check(entry, checked)
}
