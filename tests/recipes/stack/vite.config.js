const { PORT, API_PORT } = process.env;

export default {
  server: {
    host: "127.0.0.1",
    port: Number(PORT),
    strictPort: true,
    proxy: { "/api": `http://127.0.0.1:${API_PORT}` },
  },
};
