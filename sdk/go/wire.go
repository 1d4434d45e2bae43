package tenure

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Zero asks for a duration of 0 in an option where 0 is the default. Grace: tenure.Zero goes straight to KILL.
const Zero time.Duration = math.MinInt64 + 1

// Text is a string of any bytes. Unlike a string, it comes through JSON whole when it is not UTF-8.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON gives a string, or {"base64": "..."}.
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON takes either form.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := json.Unmarshal(data, &encoded)
	*t = Text(encoded.Base64)
	return err
}

// Size is a terminal's.
type Size struct{ Columns, Rows int }

func (s Size) String() string { return strconv.Itoa(s.Columns) + "x" + strconv.Itoa(s.Rows) }

// params are those of a request, or the fields of a spec.
type params map[string]any

// with sets a value in the form that tenure reads, unless it is its type's zero. tenure checks the values.
func (p params) with(name string, value any) params {
	if value == nil || reflect.ValueOf(value).IsZero() {
		return p
	}
	switch value := value.(type) {
	case string:
		p[name] = Text(value)
	case []string:
		p[name] = texts(value)
	case time.Duration:
		p[name] = value.Seconds()
		if value == Zero {
			p[name] = 0
		}
	case Size:
		p[name] = value.String()
	case []int:
		words := make([]string, len(value))
		for i, number := range value {
			words[i] = strconv.Itoa(number)
		}
		p.with(name, strings.Join(words, ","))
	default:
		p[name] = value
	}
	return p
}

// withFields sets each field of a struct that has a tag `wire`.
func (p params) withFields(options any) params {
	value := reflect.ValueOf(options)
	for i := 0; i < value.NumField(); i++ {
		if name := value.Type().Field(i).Tag.Get("wire"); name != "" {
			p.with(name, value.Field(i).Interface())
		}
	}
	return p
}

func orZero[T any](options *T) *T {
	if options == nil {
		return new(T)
	}
	return options
}

func texts(words []string) []Text {
	all := make([]Text, len(words))
	for i, word := range words {
		all[i] = Text(word)
	}
	return all
}

// variables prepares a whole environment. A copy of os.Environ must not carry this program's workspace into a job of
// another, and Windows has entries with no name.
func variables(env []string) []Text {
	kept := []Text{}
	for _, entry := range env {
		if strings.Index(entry, "=") > 0 && !strings.HasPrefix(entry, "TENURE_WORKSPACE=") {
			kept = append(kept, Text(entry))
		}
	}
	return kept
}

// absolute is not filepath.Abs, which would drop the part before a "..", and that may be a link.
func absolute(path string) (string, error) {
	if runtime.GOOS == "windows" {
		return filepath.Abs(path)
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	here, err := os.Getwd()
	if err != nil || path == "" {
		return here, err
	}
	return here + "/" + path, nil
}

// UnmarshalJSON also reads the report of a tenure that does not say Success yet.
func (r *Report) UnmarshalJSON(data []byte) error {
	type fields Report
	whole := struct {
		*fields
		Success *bool `json:"success"`
	}{fields: (*fields)(r)}
	err := json.Unmarshal(data, &whole)
	switch {
	case whole.Success != nil:
		r.Success = *whole.Success
	case r.Outcome == OutcomeUnverified:
		r.Success = r.Reason == ReasonTracked || r.Reason == ReasonRecovered
	default:
		r.Success = r.Outcome == OutcomeEmpty || r.Outcome == OutcomeSpared || r.Outcome == OutcomeKept
	}
	return err
}
