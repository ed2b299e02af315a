// One ray's walk through a tree of hierarchy.py. A CPU tests a node's eight boxes or a leaf's eight triangles at once,
// and CUDA one after another, with the same arithmetic.
#if defined(__CUDA_ARCH__)
#define FAN_STEP 1
#define OUT_OF_LINE
typedef f32 fan;
#define FAN_BITS(test) ((i32)(test))
#define LOWEST_BIT(bits) (__ffs(bits) - 1)
#else
#define FAN_STEP 8
#define OUT_OF_LINE __attribute__((noinline))
typedef f32 fan __attribute__((ext_vector_type(8), aligned(4)));
typedef bool fan_mask __attribute__((ext_vector_type(8)));
#define FAN_BITS(test) ((i32)BITS(unsigned char, __builtin_convertvector(test, fan_mask)))
#define LOWEST_BIT(bits) __builtin_ctz(bits)
#endif
#define FAN_ROW(rows, row) (*(const fan*)((rows) + 8 * (row) + part))
// A failed comparison picks the second, so NaN spreads from that.
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define ALONG(axis, x, y, z) FMA(fmaf, x, (fan)axis##x, FMA(fmaf, y, (fan)axis##y, z * axis##z))

// From the origin o, at the paces p. The axes u and v lie across the ray, and w gives the distance along it.
// Returns the nearest triangle, or with `any` the first that it finds, or -1.
auto walk_tree = [](u64 boxes, u64 links, u64 leaves, i32 node, f32 ox, f32 oy, f32 oz, f32 px, f32 py, f32 pz,
                    f32 ux, f32 uy, f32 uz, f32 vx, f32 vy, f32 vz, f32 wx, f32 wy, f32 wz,
                    f32 least, f32 most, b8 any) OUT_OF_LINE -> i32 {
    const f32 overlap = 1e-5f;  // of a triangle's size, past its edges, so that no ray slips between two
    const i32 first_x = px < 0 ? 3 : 0, first_y = py < 0 ? 4 : 1, first_z = pz < 0 ? 5 : 2;
    struct { i32 node; f32 distance; } stack[7 * 16 + 1];
    i32 top = 0, found = -1;
    f32 distances[8];
    for (;;) {
        i32 bits = 0;
        if (node >= 0) {
            const f32* const rows = (const f32*)boxes + (i64)node * 48;
            for (i32 part = 0; part < 8; part += FAN_STEP) {
                const fan in_x = (FAN_ROW(rows, first_x) - ox) * px, out_x = (FAN_ROW(rows, 3 - first_x) - ox) * px;
                const fan in_y = (FAN_ROW(rows, first_y) - oy) * py, out_y = (FAN_ROW(rows, 5 - first_y) - oy) * py;
                const fan in_z = (FAN_ROW(rows, first_z) - oz) * pz, out_z = (FAN_ROW(rows, 7 - first_z) - oz) * pz;
                const fan in_xy = LARGER(in_x, in_y), in_rest = LARGER(in_z, (fan)least);
                const fan out_xy = SMALLER(out_x, out_y), out_rest = SMALLER(out_z, (fan)most);
                const fan enters = LARGER(in_xy, in_rest);
                *(fan*)(distances + part) = enters;
                bits |= FAN_BITS(enters <= SMALLER(out_xy, out_rest)) << part;
            }
            if (bits) {
                // On to the nearest child. The others wait, with the nearer ones on top.
                const i32* const children = (const i32*)links + (i64)node * 8;
                const i32 bottom = top;
                f32 nearest = distances[LOWEST_BIT(bits)];
                node = children[LOWEST_BIT(bits)];
                while (bits &= bits - 1) {
                    const f32 distance = distances[LOWEST_BIT(bits)];
                    const i32 child = children[LOWEST_BIT(bits)];
                    const b8 is_nearer = distance < nearest;
                    const f32 waiting = is_nearer ? nearest : distance;
                    i32 place = top++;
                    for (; !any && place > bottom && stack[place - 1].distance < waiting; --place)
                        stack[place] = stack[place - 1];
                    stack[place] = {is_nearer ? node : child, waiting};
                    node = is_nearer ? child : node;
                    nearest = is_nearer ? distance : nearest;
                }
                continue;
            }
        } else {
            const f32* const rows = (const f32*)leaves + (i64)(-1 - node) * 72;
            for (i32 part = 0; part < 8; part += FAN_STEP) {
                // Seen along the ray, a corner has one place for all the triangles that share it.
                fan u[3], v[3], w[3];
                UNROLLED for (i32 k = 0; k < 3; ++k) {
                    const fan x = FAN_ROW(rows, 3 * k) - ox, y = FAN_ROW(rows, 3 * k + 1) - oy;
                    const fan z = FAN_ROW(rows, 3 * k + 2) - oz;
                    u[k] = ALONG(u, x, y, z), v[k] = ALONG(v, x, y, z), w[k] = ALONG(w, x, y, z);
                }
                fan a = u[1] * v[2] - u[2] * v[1], b = u[2] * v[0] - u[0] * v[2], c = u[0] * v[1] - u[1] * v[0];
                const fan share = 1.0f / (a + b + c);
                a *= share, b *= share, c *= share;
                const fan distance = a * w[0] + b * w[1] + c * w[2];
                *(fan*)(distances + part) = distance;
                const auto within = (a >= -overlap) & (b >= -overlap) & (c >= -overlap);
                bits |= FAN_BITS(within & (least < distance) & (distance < most)) << part;
            }
            for (; bits; bits &= bits - 1) {
                if (!(distances[LOWEST_BIT(bits)] < most)) continue;
                most = distances[LOWEST_BIT(bits)];
                found = 8 * (-1 - node) + LOWEST_BIT(bits);
                if (any) return found;
            }
        }
        do {
            if (!top--) return found;
        } while (stack[top].distance > most);
        node = stack[top].node;
    }
};
