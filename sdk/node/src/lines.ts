import type { Readable } from "node:stream";

export const MAX_LINE_BYTES = 16 << 20;

/** Reads one JSON object a line. After a line that is not one, `onJunk` gets its start, and nothing more is passed on. */
export function readMessages(
  stream: Readable,
  onMessage: (message: object) => void,
  onJunk: (start: string) => void,
): void {
  let parts: Buffer[] = [];
  let length = 0;
  const giveUp = (start: string): void => {
    stream.off("data", take);
    onJunk(JSON.stringify(start.slice(0, 100)));
  };
  function take(chunk: Buffer): void {
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10)) {
      const line = Buffer.concat([...parts, chunk.subarray(0, end)]).toString();
      [parts, length, chunk] = [[], 0, chunk.subarray(end + 1)];
      const message = parseObject(line);
      if (message) onMessage(message);
      else if (line.trim() !== "") return giveUp(line);
    }
    if (chunk.length > 0) parts.push(chunk);
    length += chunk.length;
    if (length > MAX_LINE_BYTES) giveUp(Buffer.concat(parts, 100).toString());
  }
  stream.on("data", take);
}

export function parseObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
