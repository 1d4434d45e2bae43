import { createClient } from "@redis/client";
import pg from "pg";

const db = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const queue = await createClient({ url: process.env.REDIS_URL }).connect();

console.log("waiting for notes");
for (;;) {
  const { element } = await queue.brPop("notes", 0);
  await db.query("insert into notes values ($1)", [element]);
  console.log(`stored ${element}`);
}
