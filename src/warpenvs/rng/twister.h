// One env's Mersenne Twister, draw for draw that of numpy.random.RandomState(seed).
// A stream is 317 words: the place in the key; whether a normal draw is left over, and its value; a word that is not
// used, so that the seed lies where it does in a Stream; the seed; and the key, of 624 halves.
struct Twister {
    typedef unsigned int u32;
    typedef unsigned long long u64;
    enum { PLACE, HAS_SPARE, SPARE, SEED = 4, KEY, LENGTH = 624, SHIFT = 397, WORDS = KEY + LENGTH / 2 };

    static u64* of(u64 streams, int env) { return (u64*)streams + (u64)env * WORDS; }

    static u32 folded(u32 word) { return word ^ word >> 30; }

    // The seed is the env's entry of `seeds`, or if that is null, `first + env`. RandomState takes no int of more than
    // 32 bits and no spawn key, so those give RandomState([low half, high half, rebuild]).
    static void seed(u64 streams, int env, u64 seeds, u64 first, int rebuild, int, int) {
        const u64 value = seeds ? ((const u64*)seeds)[env] : first + env;
        const bool is_list = value >> 32 || rebuild;
        u64* stream = of(streams, env);
        u32* key = (u32*)(stream + KEY);
        stream[PLACE] = LENGTH;
        stream[HAS_SPARE] = 0;
        *(double*)(stream + SPARE) = 0.0;
        stream[SEED] = value;
        key[0] = is_list ? 19650218u : (u32)value;
        for (int i = 1; i < LENGTH; ++i) key[i] = 1812433253u * folded(key[i - 1]) + i;
        if (!is_list) return;

        const u32 list[3] = {(u32)value, (u32)(value >> 32), (u32)rebuild};
        for (int done = 0; done < 2 * LENGTH - 1; ++done) {
            const int i = 1 + done % (LENGTH - 1);
            if (done < LENGTH) key[i] = (key[i] ^ folded(key[i - 1]) * 1664525u) + list[done % 3] + done % 3;
            else key[i] = (key[i] ^ folded(key[i - 1]) * 1566083941u) - i;
            if (i == LENGTH - 1) key[0] = key[i];
        }
        key[0] = 0x80000000u;
    }

    static u32 next(u64* stream) {
        u32* key = (u32*)(stream + KEY);
        if (stream[PLACE] >= LENGTH) {
            for (int i = 0; i < LENGTH; ++i) {
                const u32 joined = (key[i] & 0x80000000u) | (key[(i + 1) % LENGTH] & 0x7fffffffu);
                key[i] = key[(i + SHIFT) % LENGTH] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfu : 0u);
            }
            stream[PLACE] = 0;
        }
        u32 word = key[stream[PLACE]++];
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c5680u;
        word ^= word << 15 & 0xefc60000u;
        return word ^ word >> 18;
    }

    static double unit(u64* stream) {
        const u64 high = next(stream) >> 5;
        return (double)(long long)(high << 26 | next(stream) >> 6) * 0x1p-53;
    }

    static double uniform(u64 streams, int env, double low, double high) {
        return low + (high - low) * unit(of(streams, env));
    }

    // From `low` up to but not including `high`, by masking and rejection. Doubles, because `high` may be 2^31.
    static int integer(u64 streams, int env, double low, double high) {
        low = low > 2147483647.0 ? 2147483647.0 : low > -2147483648.0 ? low : -2147483648.0;
        if (!(high > low + 1.0)) return (int)low;
        const u32 most = (u32)((high < 2147483648.0 ? high : 2147483648.0) - low - 1.0);
        u32 mask = most;
        for (int shift = 1; shift < 32; shift *= 2) mask |= mask >> shift;
        for (;;) {
            const u32 drawn = next(of(streams, env)) & mask;
            if (drawn <= most) return (int)((long long)low + drawn);
        }
    }

    // Marsaglia's polar method, which gives two at a time. It is bounded, since a key of zeros would never pass.
    static double normal(u64 streams, int env) {
        u64* stream = of(streams, env);
        double* spare = (double*)(stream + SPARE);
        if (stream[HAS_SPARE]) {
            stream[HAS_SPARE] = 0;
            return *spare;
        }
        for (int tries = 0; tries < 1000; ++tries) {
            const double x = 2.0 * unit(stream) - 1.0;
            const double y = 2.0 * unit(stream) - 1.0, square = x * x + y * y;
            if (square >= 1.0 || square == 0.0) continue;
            const double scale = ::sqrt(-2.0 * ::log(square) / square);
            stream[HAS_SPARE] = 1;
            *spare = scale * x;
            return scale * y;
        }
        return 0.0;
    }
};
