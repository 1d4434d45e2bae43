// Writes src/schema.ts from schema/rpc.json. With --check it writes nothing, and fails if the file is out of date.

import { readFileSync, writeFileSync } from "node:fs";

const SOURCE = new URL("../../../schema/rpc.json", import.meta.url);
const TARGET = new URL("../src/schema.ts", import.meta.url);
const SIMPLE = { string: "string", integer: "number", number: "number", boolean: "boolean", null: "null" };

function comment({ description }, indent) {
  return description ? `${indent}/** ${description.replace(/\s+/g, " ").replaceAll("*/", "*\\/")} */\n` : "";
}

function object({ properties, required = [], additionalProperties }, indent) {
  if (!properties) return additionalProperties ? `Record<string, ${type(additionalProperties, indent)}>` : "object";
  const inner = `${indent}  `;
  const fields = Object.entries(properties).map(([name, schema]) => {
    const key = /^\w+$/.test(name) ? name : JSON.stringify(name);
    return `${comment(schema, inner)}${inner}${key}${required.includes(name) ? "" : "?"}: ${type(schema, inner)};\n`;
  });
  return `{\n${fields.join("")}${indent}}`;
}

/** The members of the union that a schema stands for. */
function members(schema, indent) {
  if (schema.$ref) return [schema.$ref.split("/").at(-1)];
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return choices.flatMap((choice) => members(choice, indent));
  if ("const" in schema || schema.enum) {
    // A reader's word for a value that it does not know marks the enumerations that may grow.
    return (schema.enum ?? [schema.const]).map((value) =>
      value === "unknown" ? '"unknown" | (string & {})' : JSON.stringify(value),
    );
  }
  return [schema.type].flat().map((kind) => {
    if (kind === "object") return object(schema, indent);
    if (kind === "array") return `Array<${type(schema.items, indent)}>`;
    if (kind in SIMPLE) return SIMPLE[kind];
    throw new Error(`no type for ${JSON.stringify(schema)}`);
  });
}

function type(schema, indent) {
  return [...new Set(members(schema, indent))].join(" | ");
}

function record(entries, each) {
  const properties = Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, each(value)]));
  return { type: "object", properties, required: Object.keys(properties) };
}

const schema = JSON.parse(readFileSync(SOURCE, "utf8"));
const table = (entries) => record(entries, (parts) => record(parts, (part) => part));
const types = { Methods: table(schema.methods), Notifications: table(schema.notifications), ...schema.$defs };
const text = [
  "// Generated from schema/rpc.json by `npm run generate`.\n",
  ...Object.entries(types).map(([name, each]) => `${comment(each, "")}export type ${name} = ${type(each, "")};\n`),
].join("\n");

if (!process.argv.includes("--check")) {
  writeFileSync(TARGET, text);
} else if (readFileSync(TARGET, "utf8") !== text) {
  console.error("sdk/node/src/schema.ts differs from schema/rpc.json: run `npm run generate` in sdk/node");
  process.exitCode = 1;
}
