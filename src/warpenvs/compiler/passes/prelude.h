// The start of every kernel body: types and macros that let one text run as SIMD lanes on a CPU and as threads on CUDA.
// `words` holds the arguments. Warp defines `int(x)` and `float(x)` as macros, so casts use the names below.
typedef bool b8;
typedef int i32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#if defined(__CUDA_ARCH__) || REQUESTED_LANES < 0
#define AS_THREADS
#define LANES 1
#elif REQUESTED_LANES
#define LANES REQUESTED_LANES
#elif defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__CUDA_ARCH__)
#define BITS(T, x) ([](auto bits) { T value; memcpy(&value, &bits, sizeof(T)); return value; }(x))
#define MATH(cpu, cuda) ::cuda
#define FMA(cuda, a, b, c) ::cuda(a, b, c)
#else
#define BITS(T, x) __builtin_bit_cast(T, x)
#define MATH(cpu, cuda) __builtin_elementwise_##cpu
#if defined(__FMA__) || defined(__aarch64__)
#define FMA(cuda, a, b, c) __builtin_elementwise_fma(a, b, c)
#else
// Without the instruction, the builtin is a library call that is 40 times slower.
#define FMA(cuda, a, b, c) ((a) * (b) + (c))
#endif
#endif

#if LANES == 1
typedef b8 vb8;
typedef unsigned vu32;
typedef i32 vi32, state_i32;
typedef f32 vf32, state_f32;
typedef f64 vf64, state_f64;
#define LANE(v) (v)
#define LANE_INDEX 0
#define SPLAT_b8(x) (x)
#define CONVERT(v, T) ((T)(v))
#define COMPARED(m) (m)
#define WIDE(m) (m)
#define ANY(m) (m)
#define FIRST(m, v) (v)
// A lone lane only runs code that its mask allows.
#define STORE_MASKED(cell, m, value) cell = value;
#define ONLY_THREADS_SKIP(test) (test)
#define EACH_LANE(m) for (i32 lane = 0; lane < 1; ++lane)
#else
#define VECTOR __attribute__((ext_vector_type(LANES)))
typedef i32 vb8 VECTOR;  // all bits set, or none
typedef i32 vi32 VECTOR;
typedef unsigned vu32 VECTOR;
typedef i64 vi64 VECTOR;
typedef f32 vf32 VECTOR;
typedef f64 vf64 VECTOR;
typedef char vchar VECTOR;
typedef vi32 state_i32 __attribute__((aligned(4)));
typedef vf32 state_f32 __attribute__((aligned(4)));
typedef vf64 state_f64 __attribute__((aligned(8)));
vi32 lane_index;
for (i32 lane = 0; lane < LANES; ++lane) lane_index[lane] = lane;
#define LANE(v) (v)[lane]
#define LANE_INDEX lane_index
#define SPLAT_b8(x) ((vb8)(-(i32)(x)))
#define CONVERT(v, T) __builtin_convertvector(v, T)
#define COMPARED(m) CONVERT(m, vb8)
#define WIDE(m) CONVERT(m, vi64)
#define ANY(m) (__builtin_reduce_or(m) < 0)
#define LANE_BITS(m) __builtin_reduce_or((m) & (((vi32)1) << lane_index))
#define FIRST(m, v) (v)[__builtin_ctz(LANE_BITS(m) | 1 << (LANES - 1))]
#if LANES == 8 && defined(__AVX__) && !defined(__AVX512F__)
// LLVM would join the blend and the store into vmaskmov, which is several times slower on AMD's cores.
#define OPAQUE(v) if constexpr (sizeof(v) == 32) asm("" : "+x"(*(vf32*)&v));
#else
#define OPAQUE(v)
#endif
#define STORE_MASKED(cell, m, value) { auto blended = (m) ? (value) : (cell); OPAQUE(blended) cell = blended; }
#define ONLY_THREADS_SKIP(test) true
#define EACH_LANE(m) for (i32 bits = LANE_BITS(m), lane; bits && (lane = __builtin_ctz(bits), true); bits &= bits - 1)
#endif
#define SPLAT_i32(x) ((vi32)(x))
#define SPLAT_f32(x) ((vf32)(x))
#define SPLAT_f64(x) ((vf64)(x))
#define TRUTH(x) (LANES == 1 ? (i32)(x) : -(i32)(x))
#define EVERY_LANE for (i32 lane = 0; lane < LANES; ++lane)

const i32 num_envs = (i32)words[0];
const i64 state_stride = (i64)words[1];
#define STATE(T, word, row) (*(state_##T*)((T*)words[word] + (row) * state_stride + env))

// As NumPy rounds, and with its result for a zero divisor.
auto floor_divide = [](i32 a, i32 b) -> i32 {
    if (b == 0 || b == -1) return b ? (i32)(0u - (unsigned)a) : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
};

// Of values that differ by lane. The first is Wellons's "lowbias32" hash of a sum.
auto scramble = [](vi32 a, vi32 b) -> vi32 {
    vu32 x = (vu32)a + (vu32)b;
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return (vi32)(x ^ x >> 16);
};
auto exponent_of = [](vf32 x) -> vi32 { return (BITS(vi32, x) >> 23) - 127; };
auto mantissa_of = [](vf32 x) -> vf32 { return BITS(vf32, (BITS(vi32, x) & 0x7fffff) | 0x3f800000); };

// An array argument is four words: address, byte strides between envs and between items, and the element type.
enum { BYTE_ARRAY, INT32_ARRAY, INT64_ARRAY, FLOAT32_ARRAY, FLOAT64_ARRAY };
#define ITEM(T, word) (*(T*)(words[word] + (env + lane) * (i64)words[word + 1] + item * (i64)words[word + 2]))
#define EACH_ITEM(width) _Pragma("unroll 1") for (i32 item = 0; item < width; ++item)
#define AS_b8(x) TRUTH((x) != 0)
#define AS_i32(x) ((x) > 2147483647.0 ? 2147483647 : (x) >= -2147483647.0 ? (i32)(x) : -2147483647 - 1)
#define AS_f32(x) ((f32)(x))
#define AS_f64(x) ((f64)(x))

#define UNROLLED _Pragma("unroll")
// Where single items lie side by side, a full group is one load. Lanes outside the mask then get theirs too.
#define READ_AS(Stored, T, column, width, word, m) \
    if (LANES > 1 && width == 1 && words[word + 1] == sizeof(Stored) && env + LANES <= num_envs) { \
        v##T row; \
        UNROLLED EVERY_LANE LANE(row) = AS_##T(((const Stored*)words[word])[env + lane]); \
        column[0] = row; \
    } else EACH_LANE(m) EACH_ITEM(width) LANE(column[item]) = AS_##T(ITEM(Stored, word)); \
    break;
#define READ(T, column, width, word, m, absent) \
    EACH_ITEM(width) column[item] = absent; \
    if (words[word]) switch (words[word + 3]) { \
        case BYTE_ARRAY: READ_AS(unsigned char, T, column, width, word, m) \
        case INT32_ARRAY: READ_AS(i32, T, column, width, word, m) \
        case INT64_ARRAY: READ_AS(i64, T, column, width, word, m) \
        case FLOAT32_ARRAY: READ_AS(f32, T, column, width, word, m) \
        case FLOAT64_ARRAY: READ_AS(f64, T, column, width, word, m) \
    }

#if LANES == 1
#define WRITE_AS(Stored, column, width, word, m, clean) \
    EACH_LANE(m) EACH_ITEM(width) ITEM(Stored, word) = (Stored)(column[item] clean);
#else
// Where envs lie side by side, a full group is one store per item. Short rows are transposed in registers,
// and long ones four items at a time.
#define WRITE_AS(Stored, column, width, word, m, clean) \
    if (words[word + 1] == sizeof(Stored) && __builtin_reduce_and(m)) { \
        typedef Stored Packed VECTOR __attribute__((aligned(1))); \
        const i32 lane = 0; \
        EACH_ITEM(width) *(Packed*)&ITEM(Stored, word) = CONVERT(column[item] clean, Packed); \
    } else if (width > 1 && width <= 6 && words[word + 1] == width * sizeof(Stored) && \
               words[word + 2] == sizeof(Stored) && __builtin_reduce_and(m)) { \
        Stored* const rows = (Stored*)words[word] + (i64)env * width; \
        typedef Stored Packed VECTOR; \
        Packed items[width]; \
        UNROLLED for (i32 item = 0; item < width; ++item) items[item] = CONVERT(column[item] clean, Packed); \
        UNROLLED for (i32 at = 0; at < LANES * width; ++at) rows[at] = items[at % width][at / width]; \
    } else if (width > 6 && words[word + 2] == sizeof(Stored) && __builtin_reduce_and(m)) { \
        typedef Stored Packed VECTOR; \
        typedef Stored Four __attribute__((ext_vector_type(4), aligned(1))); \
        _Pragma("unroll 1") for (i32 at = 0; at < width; at += 4) { \
            const i32 item = at + 4 > width ? width - 4 : at; \
            Packed four[4]; \
            UNROLLED for (i32 k = 0; k < 4; ++k) four[k] = CONVERT(column[item + k] clean, Packed); \
            UNROLLED EVERY_LANE *(Four*)&ITEM(Stored, word) = \
                (Four){LANE(four[0]), LANE(four[1]), LANE(four[2]), LANE(four[3])}; \
        } \
    } else EACH_LANE(m) EACH_ITEM(width) ITEM(Stored, word) = (Stored)(LANE(column[item]) clean);
#endif
#define WRITE_b8(column, width, word, m) if (words[word]) { WRITE_AS(char, column, width, word, m, & 1) }
#define WRITE_EITHER(code, Narrow, Wide, column, width, word, m) \
    if (words[word]) { \
        if (words[word + 3] == code) { WRITE_AS(Narrow, column, width, word, m, ) } \
        else { WRITE_AS(Wide, column, width, word, m, ) } \
    }
#define WRITE_i32(...) WRITE_EITHER(BYTE_ARRAY, unsigned char, i32, __VA_ARGS__)
#define WRITE_f32(...) WRITE_EITHER(FLOAT32_ARRAY, f32, f64, __VA_ARGS__)
#define WRITE_f64 WRITE_f32

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
// Subnormals are slow, and results must not depend on the floating-point mode of whichever thread runs them.
struct FlushToZero {
    unsigned saved = __builtin_ia32_stmxcsr();
    FlushToZero() { __builtin_ia32_ldmxcsr(0x9fc0); }
    ~FlushToZero() { __builtin_ia32_ldmxcsr(saved); }
} flush_to_zero;
#endif

#if defined(AS_THREADS)
// A launch may have fewer threads than envs.
#define EACH_GROUP for (i32 env = thread; env < num_envs; env += (i32)words[3])
// In the workspace, as on the stack, the 32 threads of a warp have each word side by side. Arrays of different types
// take turns in the same memory, so every type is kept as 32-bit words, and a thread's words are always its own.
#define INTERLEAVED(T, Word) struct interleaved_##T { \
    unsigned word, others[31]; \
    operator T() const { return (T)BITS(Word, word); } \
    void operator=(T given) { word = BITS(unsigned, (Word)given); } \
    void operator=(const interleaved_##T&) = delete; \
};
#define INTERLEAVED_HALVES(T) struct interleaved_##T { \
    unsigned low, others[31], high, more_others[31]; \
    operator T() const { return BITS(T, (u64)high << 32 | low); } \
    void operator=(T given) { low = (unsigned)BITS(u64, given); high = (unsigned)(BITS(u64, given) >> 32); } \
    void operator=(const interleaved_##T&) = delete; \
};
INTERLEAVED(b8, i32) INTERLEAVED(i32, i32) INTERLEAVED(f32, f32) INTERLEAVED_HALVES(f64) INTERLEAVED_HALVES(u64)
#if defined(__CUDA_ARCH__)
// Without being told that it is global memory, CUDA finds that out at every access.
#define WORKSPACE ((char*)__cvta_global_to_generic(words[2]))
#else
#define WORKSPACE ((char*)words[2])
#endif
// Which lanes own each slot of a list. A thread owns all of its own.
struct owned_slots {
    const owned_slots& operator[](i32) const { return *this; }
    operator b8() const { return true; }
    void operator=(b8) const {}
};
#define OWNERS(name, declaration) const owned_slots name = {};
#define MOVED(T, name, offset, declaration) interleaved_##T* __restrict__ const name = (interleaved_##T*)( \
    WORKSPACE + (thread / 32 * (u64)WORKSPACE_BYTES + offset) * 32 + thread % 32 * 4);
#else
#define OWNERS(name, declaration) declaration;
#define MOVED(T, name, offset, declaration) declaration;
// Threads take shares from one counter until none are left. Without a counter, this thread takes everything.
i64* const counter = (i64*)words[2];
const i64 share = counter ? (i64)words[3] : num_envs;
#define NEXT_SHARE(otherwise) (counter ? __atomic_fetch_add(counter, share, __ATOMIC_RELAXED) : (otherwise))
#define EACH_GROUP \
    for (i64 start = NEXT_SHARE(0); start < num_envs; start = NEXT_SHARE(num_envs)) \
        for (i32 env = (i32)start; env < start + share && env < num_envs; env += LANES)
#endif
