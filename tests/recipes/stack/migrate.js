import pg from "pg";

const db = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await db.query("create table if not exists notes (text text)");
await db.end();
