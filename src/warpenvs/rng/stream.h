// One env's random stream, draw for draw that of numpy.random.default_rng(seed).
// A stream is six words: PCG64's state and increment, each with its high word first; the seed; and the unused half of
// the last word that was drawn for a small integer, with bit 32 set, or 0.
struct Stream {
    typedef unsigned int u32;
    typedef unsigned long long u64;
    enum { STATE_HIGH, STATE_LOW, INCREMENT_HIGH, INCREMENT_LOW, SEED, SPARE, WORDS };

    static u64* of(u64 streams, int env) { return (u64*)streams + (u64)env * WORDS; }

    static u64 high_product(u64 a, u64 b) {
#if defined(__CUDA_ARCH__)
        return __umul64hi(a, b);
#else
        return (u64)(((unsigned __int128)a * b) >> 64);
#endif
    }

    static void add(u64* stream, u64 high, u64 low) {
        stream[STATE_LOW] += low;
        stream[STATE_HIGH] += high + (stream[STATE_LOW] < low);
    }

    // One step of the 128-bit congruential generator, and its XSL-RR output.
    static u64 next(u64* stream) {
        const u64 times_high = 0x2360ed051fc65da4ull, times_low = 0x4385df649fccf645ull;
        const u64 high = stream[STATE_HIGH], low = stream[STATE_LOW];
        stream[STATE_HIGH] = high_product(low, times_low) + low * times_high + high * times_low;
        stream[STATE_LOW] = low * times_low;
        add(stream, stream[INCREMENT_HIGH], stream[INCREMENT_LOW]);
        const u64 folded = stream[STATE_HIGH] ^ stream[STATE_LOW], turn = stream[STATE_HIGH] >> 58;
        return folded >> turn | folded << (-turn & 63);
    }

    // SeedSequence's hash, whose key moves on with every use.
    static u32 hash(u32 word, u32& key, u32 key_step) {
        word ^= key;
        key *= key_step;
        word *= key;
        return word ^ word >> 16;
    }

    static void stir(u32& into, u32 word, u32& key) {
        into = 0xca01f9ddu * into - 0x4973f715u * hash(word, key, 0x931e8875u);
        into ^= into >> 16;
    }

    // PCG64(SeedSequence(seed, spawn_key=(first_key, second_key)[:key_length])).
    // The seed is the env's entry of `seeds`, or if that is null, `first + env`.
    static void seed(u64 streams, int env, u64 seeds, u64 first, int first_key, int second_key, int key_length) {
        const u64 value = seeds ? ((const u64*)seeds)[env] : first + env;
        u32 pool[4] = {(u32)value, (u32)(value >> 32), 0, 0}, key = 0x43b0d7e5u;
        for (int i = 0; i < 4; ++i) pool[i] = hash(pool[i], key, 0x931e8875u);
        for (int from = 0; from < 4; ++from)
            for (int to = 0; to < 4; ++to)
                if (from != to) stir(pool[to], pool[from], key);
        for (int i = 0; i < 4 * key_length; ++i) stir(pool[i % 4], (u32)(i < 4 ? first_key : second_key), key);

        u64 drawn[4] = {0, 0, 0, 0};
        key = 0x8b51f9ddu;
        for (int i = 0; i < 8; ++i) drawn[i / 2] |= (u64)hash(pool[i % 4], key, 0x58f38dedu) << (i % 2 * 32);

        u64* stream = of(streams, env);
        stream[SEED] = value;
        stream[SPARE] = 0;
        stream[STATE_HIGH] = stream[INCREMENT_HIGH] = drawn[2] << 1 | drawn[3] >> 63;
        stream[STATE_LOW] = stream[INCREMENT_LOW] = drawn[3] << 1 | 1;
        add(stream, drawn[0], drawn[1]);
        next(stream);
    }

    static double unit(u64* stream) { return (double)(long long)(next(stream) >> 11) * 0x1p-53; }

    static double uniform(u64 streams, int env, double low, double high) {
        return low + (high - low) * unit(of(streams, env));
    }

    static u32 half(u64* stream) {
        const u64 spare = stream[SPARE], word = spare ? spare : next(stream);
        stream[SPARE] = spare ? 0 : word >> 32 | 1ull << 32;
        return (u32)word;
    }

    // From `low` up to but not including `high`, by Lemire's method. Doubles, because `high` may be 2^31.
    static int integer(u64 streams, int env, double low, double high) {
        low = low > 2147483647.0 ? 2147483647.0 : low > -2147483648.0 ? low : -2147483648.0;
        if (!(high > low + 1.0)) return (int)low;
        const u64 span = (u64)((high < 2147483648.0 ? high : 2147483648.0) - low);
        u64* stream = of(streams, env);
        u64 product = half(stream) * span;
        while ((u32)product < span && (u32)product < (1ull << 32) % span) product = half(stream) * span;
        return (int)((long long)low + (long long)(product >> 32));
    }

    // Knuth's product of uniforms for a small mean, and from 10 up Hormann's transformed rejection (PTRS).
    static int poisson(u64 streams, int env, double mean) {
        u64* stream = of(streams, env);
        if (!(mean > 0.0 && mean <= 2e9)) return 0;
        if (mean < 10.0) {
            const double least = ::exp(-mean);
            int count = 0;
            for (double product = unit(stream); product > least; product *= unit(stream)) ++count;
            return count;
        }
        const double b = 0.931 + 2.53 * ::sqrt(mean), a = -0.059 + 0.02483 * b;
        const double squeeze = 0.9277 - 3.6224 / (b - 2.0), scale = 1.1239 + 1.1328 / (b - 3.4);
        for (;;) {
            const double u = unit(stream) - 0.5;
            const double v = unit(stream), edge = 0.5 - ::fabs(u);
            const double count = ::floor((2.0 * a / edge + b) * u + mean + 0.43);
            if (edge >= 0.07 && v <= squeeze) return (int)count;
            if (count < 0.0 || (edge < 0.013 && v > edge)) continue;
            const double height = ::log(v * scale / (a / (edge * edge) + b));
            if (height <= count * ::log(mean) - mean - log_factorial(count)) return (int)count;
        }
    }

    // Stirling's series, from a point far enough out for it to be exact in a double.
    static double log_factorial(double n) {
        double x = n + 1.0, passed = 1.0;
        for (; x < 20.0; x += 1.0) passed *= x;
        const double y = 1.0 / (x * x);
        const double series = (1.0 / 12 - y * (1.0 / 360 - y * (1.0 / 1260 - y / 1680))) / x;
        return (x - 0.5) * ::log(x) - x + 0.9189385332046727 + series - ::log(passed);
    }

    // Marsaglia and Tsang's ziggurat of 256 layers. Layer 0 is the base with the tail, and layer 1 the top.
    static double normal(u64 streams, int env) {
        static const double edge[256] = {LAYER_EDGES};
        u64* stream = of(streams, env);
        for (;;) {
            const u64 word = next(stream);
            const int layer = word & 255;
            const double x = (double)(long long)(word >> 9 & 0xfffffffffffffull) * 0x1p-52 * edge[layer];
            const double inner = layer == 1 ? 0.0 : edge[(layer + 255) % 256];
            if (x < inner) return word & 256 ? -x : x;
            if (layer == 0) {
                const double beyond = tail(stream, inner);
                return word & 1 << 17 ? -beyond : beyond;
            }
            const double top = density(inner), bottom = density(edge[layer]);
            if (bottom + (top - bottom) * unit(stream) < density(x)) return word & 256 ? -x : x;
        }
    }

    static double density(double x) { return ::exp(-0.5 * x * x); }

    static double tail(u64* stream, double start) {
        for (;;) {
            const double x = -(1.0 / start) * ::log(1.0 - unit(stream));
            if (-2.0 * ::log(1.0 - unit(stream)) > x * x) return start + x;
        }
    }
};
