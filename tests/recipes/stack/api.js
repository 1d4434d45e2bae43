// A POST queues a note in Redis. A GET lists those that the worker has put in Postgres.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { createClient } from "@redis/client";
import pg from "pg";

const db = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const queue = await createClient({ url: process.env.REDIS_URL }).connect();

createServer(async (request, response) => {
  if (request.method === "POST") await queue.lPush("notes", await text(request));
  const notes = (await db.query("select text from notes")).rows.map((row) => row.text);
  const [{ data_directory }] = (await db.query("show data_directory")).rows;
  response.end(JSON.stringify({ notes, data_directory, greeting: process.env.GREETING, secret: process.env.SECRET }));
}).listen(process.env.PORT, "127.0.0.1");
