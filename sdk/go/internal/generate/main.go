// Generate writes the Go types of the server's results, from its JSON Schema.
//
//	go run ./internal/generate SCHEMA OUTPUT
package main

import (
	"encoding/json"
	"fmt"
	"go/format"
	"log"
	"os"
	"path"
	"sort"
	"strings"
)

// The types that the package gives to its callers. Those that they refer to are written too.
var roots = []string{
	"Code", "Found", "JobInfo", "JobStopped", "Probed", "ProcessStopped", "Removed", "Replaced", "Screen",
	"ShellResult", "StackEnv", "StackUp", "Stream", "Swept",
}

// Text is written by hand, and the package has a Workspace of its own.
var aliases = map[string]string{"Text": "Text", "Workspace": "Text"}

var initialisms = map[string]string{
	"cpu": "CPU", "http": "HTTP", "id": "ID", "pid": "PID", "ppid": "PPID", "rss": "RSS", "uid": "UID", "url": "URL",
}

type schema struct {
	Ref                  string             `json:"$ref"`
	Defs                 map[string]*schema `json:"$defs"`
	Description          string
	Type                 any
	Format               string
	Const                any
	Enum                 []any
	AnyOf, OneOf         []*schema
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties json.RawMessage
	Required             []string
}

type generator struct {
	defs    map[string]*schema
	written map[string]string
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate SCHEMA OUTPUT")
	}
	data, err := os.ReadFile(os.Args[1])
	check(err)
	var top schema
	check(json.Unmarshal(data, &top))

	g := generator{top.Defs, map[string]string{}}
	for _, name := range roots {
		g.define(name)
	}
	text := "// Code generated from schema/rpc.json by `go generate`. DO NOT EDIT.\n\npackage tenure\n"
	for _, name := range sortedKeys(g.written) {
		text += "\n" + g.written[name]
	}
	source, err := format.Source([]byte(text))
	check(err)
	check(os.WriteFile(os.Args[2], source, 0o644))
}

func (g generator) define(name string) {
	if _, done := g.written[name]; done {
		return
	}
	g.written[name] = ""
	s := g.defs[name]
	if s == nil {
		log.Fatalf("the schema has no type %s", name)
	}
	body := ""
	if s.Properties == nil {
		body = fmt.Sprintf("type %s string\n\nconst (\n%s)\n", name, constants(name, s))
	} else {
		for _, field := range sortedKeys(s.Properties) {
			each := s.Properties[field]
			kind := g.goType(each, !contains(s.Required, field))
			body += fmt.Sprintf("%s%s %s `json:%q`\n", comment(each), exported(field), kind, field)
		}
		body = fmt.Sprintf("type %s struct {\n%s}\n", name, body)
	}
	g.written[name] = comment(s) + body
}

func constants(kind string, s *schema) string {
	values, text := s.Enum, ""
	if s.Const != nil {
		values = []any{s.Const}
	}
	for _, value := range values {
		if s.Const != nil {
			text += comment(s)
		}
		text += fmt.Sprintf("%s%s %s = %q\n", kind, exported(value.(string)), kind, value)
	}
	for _, choice := range s.OneOf {
		text += constants(kind, choice)
	}
	if text == "" {
		log.Fatalf("%s is neither an object nor an enumeration", kind)
	}
	return text
}

// goType gives a pointer for a number or an object that may be absent. For the rest, the zero value says so.
func (g generator) goType(s *schema, optional bool) string {
	pointer := ""
	if optional {
		pointer = "*"
	}
	if s.Ref != "" {
		name := path.Base(s.Ref)
		if alias, ok := aliases[name]; ok {
			return alias
		}
		g.define(name)
		if g.defs[name].Properties == nil {
			return name
		}
		return pointer + name
	}
	if len(s.AnyOf) == 2 && s.AnyOf[1].Type == "null" {
		return g.goType(s.AnyOf[0], true)
	}
	kind := s.Type
	if kinds, ok := kind.([]any); ok && len(kinds) == 2 && kinds[1] == "null" {
		kind, pointer = kinds[0], "*"
	}
	switch kind {
	case "string":
		return "string"
	case "boolean":
		return "bool"
	case "number":
		return pointer + "float64"
	case "integer":
		if strings.HasSuffix(s.Format, "64") {
			return pointer + "int64"
		}
		return pointer + "int"
	case "array":
		return "[]" + g.goType(s.Items, false)
	case "object":
		var values schema
		check(json.Unmarshal(s.AdditionalProperties, &values))
		return "map[string]" + g.goType(&values, false)
	}
	log.Fatalf("no Go type for %+v", s)
	return ""
}

func exported(snake string) string {
	name := ""
	for _, word := range strings.FieldsFunc(snake, func(r rune) bool { return r == '_' || r == '-' }) {
		if upper, ok := initialisms[word]; ok {
			name += upper
		} else {
			name += strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return name
}

func comment(s *schema) string {
	if s.Description == "" {
		return ""
	}
	return "// " + strings.Join(strings.Fields(s.Description), " ") + "\n"
}

func sortedKeys[T any](all map[string]T) []string {
	keys := make([]string, 0, len(all))
	for key := range all {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	return keys
}

func contains(all []string, one string) bool {
	for _, each := range all {
		if each == one {
			return true
		}
	}
	return false
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
