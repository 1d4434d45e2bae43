package tenure

import (
	"unicode/utf8"
)

// capture keeps the first and the last bytes of what is written to it, and counts those between.
type capture struct {
	maxHead, maxTail int
	head, tail       []byte
	omitted          int64
}

func (c *capture) Write(data []byte) (int, error) {
	room := c.maxHead - len(c.head)
	if room > len(data) {
		room = len(data)
	}
	c.head, c.tail = append(c.head, data[:room]...), append(c.tail, data[room:]...)
	if over := len(c.tail) - c.maxTail; over > 0 {
		c.tail, c.omitted = c.tail[over:], c.omitted+int64(over)
	}
	return len(data), nil
}

// parts has a tail only if something was left out before it.
func (c *capture) parts(asText bool) (head, tail string, omitted int64) {
	first, last := c.head, c.tail
	if c.omitted == 0 {
		first, last = append(first, last...), nil
	}
	if asText {
		first, last = new(decoder).decode(first, true), new(decoder).decode(last, true)
	}
	return string(first), string(last), c.omitted
}

// decoder makes valid UTF-8 of a stream. It puts U+FFFD where Unicode recommends, as Python and Node do.
type decoder struct{ unfinished []byte }

func (d *decoder) decode(data []byte, isLast bool) []byte {
	data, d.unfinished = append(d.unfinished, data...), nil
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		if !isLast && !utf8.FullRune(data) {
			d.unfinished = data
			break
		}
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			// The start of a character that breaks off counts once.
			for size < len(data) && !utf8.FullRune(data[:size+1]) {
				size++
			}
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	return text
}
