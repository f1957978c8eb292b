import createClient from "openapi-fetch";

import type { paths } from "./usher.js";

export const client = createClient<paths>({
  baseUrl: process.env.USHER_URL ?? "http://127.0.0.1:9010",
  headers: { "X-API-Key": process.env.USHER_API_KEY },
});
