// The networks, the loss and Adam of ppo.py, for any widths. fused.py declares Layer, Perceptron and Job, and owns the memory.
// Samples go through all layers and back in blocks, which stay in the cache. A matrix has a row for each sample, or for
// each input of a layer, and is padded with zeros to whole vectors and tiles.
enum { FORWARD, GRADIENT, ADAM };
enum { TANH, RELU, ELU };
#define INLINED __attribute__((always_inline))
#define COMPILED_ONCE __attribute__((noinline))
#define AT(pointer) (*(state_f32*)(pointer))
#if LANES == 16 || defined(__aarch64__)
#define WIDEST_TILE 4  // vectors, where there are 32 registers
#else
#define WIDEST_TILE 2
#endif

f32* const weights = (f32*)job.weights;

// Calls `finish(row, column, sum)` for each vector of A B. A may lie in any order.
auto product = [](i64 rows, i64 columns, i64 depth, const f32* a, i64 a_row, i64 a_step, const f32* b, i64 b_row,
                  auto finish) INLINED {
    auto tiles = [&](i64 column, const i32 height, const i32 width) INLINED {
        for (i64 row = 0; row < rows; row += height) {
            vf32 sums[8][WIDEST_TILE] = {};
            _Pragma("unroll 2") for (i64 k = 0; k < depth; ++k)
                UNROLLED for (i32 r = 0; r < 8; ++r) UNROLLED for (i32 w = 0; w < WIDEST_TILE; ++w)
                    if (r < height && w < width) {
                        const vf32 along = AT(b + k * b_row + column + w * LANES);
                        sums[r][w] = FMA(, SPLAT_f32(a[(row + r) * a_row + k * a_step]), along, sums[r][w]);
                    }
            UNROLLED for (i32 r = 0; r < 8; ++r) UNROLLED for (i32 w = 0; w < WIDEST_TILE; ++w)
                if (r < height && w < width) finish(row + r, column + w * LANES, sums[r][w]);
        }
    };
    i64 column = 0;
    for (; column + (WIDEST_TILE - 1) * LANES < columns; column += WIDEST_TILE * LANES) tiles(column, 4, WIDEST_TILE);
    for (; column < columns; column += LANES) tiles(column, 8, 1);
};

// The best ratio of these degrees on [-8, 8]: its relative error of 7e-9 is below float32's rounding.
auto tanh_of = [](vf32 x) INLINED {
    x = x > 8.0f ? SPLAT_f32(8.0f) : x;
    x = x < -8.0f ? SPLAT_f32(-8.0f) : x;
    auto series = [s = x * x](f32 c1, f32 c2, f32 c3, f32 c4) INLINED {
        vf32 sum = FMA(, s, SPLAT_f32(c4), SPLAT_f32(c3));
        sum = FMA(, s, sum, SPLAT_f32(c2));
        sum = FMA(, s, sum, SPLAT_f32(c1));
        return FMA(, s, sum, SPLAT_f32(1.0f));
    };
    return x * series(1.34467950e-1f, 3.57431295e-3f, 2.19391180e-5f, 1.52924521e-8f) /
           series(4.67801243e-1f, 2.61748024e-2f, 3.41571799e-4f, 8.54769081e-7f);
};
auto activated = [=](i64 activation, vf32 x) INLINED -> vf32 {
    if (activation == TANH) return tanh_of(x);
    if (activation == RELU) return x < 0.0f ? SPLAT_f32(0.0f) : x;
    const vf32 half = tanh_of(0.5f * x);
    return x < 0.0f ? 2.0f * half / (1.0f - half) : x;  // which is exp(x) - 1
};
auto slope_at = [](i64 activation, vf32 output) INLINED -> vf32 {
    if (activation == TANH) return FMA(, -output, output, SPLAT_f32(1.0f));
    return output > 0.0f ? SPLAT_f32(1.0f) : activation == RELU ? SPLAT_f32(0.0f) : output + 1.0f;
};

// Runs `count` samples, at the places from `first` on. Returns the last layer.
auto forward = [&](const Perceptron& network, f32* scratch, i64 first, i64 count) COMPILED_ONCE -> Layer {
    const Layer* const layers = (const Layer*)network.layers;
    const i64 activation = job.activation;
    for (i64 row = 0; row < count; ++row) {
        const i64 sample = job.stage == GRADIENT ? ((const i64*)job.order)[first + row] : first + row;
        const f32* const given = (const f32*)network.inputs + sample * layers->inputs;
        __builtin_memcpy(scratch + layers->before + row * layers->before_row, given, layers->inputs * sizeof(f32));
    }
    for (i64 index = 0;; ++index) {
        const Layer layer = layers[index];
        f32* const after = scratch + layer.after;
        const f32* const matrix = weights + layer.weights;
        const f32* const biases = weights + layer.biases;
        product(count, layer.outputs, layer.inputs, scratch + layer.before, layer.before_row, 1, matrix, layer.row,
                [&](i64 row, i64 column, vf32 sum) INLINED {
                    AT(after + row * layer.row + column) = sum + AT(biases + column);
                });
        if (index == job.depth - 1) return layer;
        for (f32* row = after; row < after + count * layer.row; row += layer.row)
            for (f32* x = row; x < row + layer.outputs; x += LANES) AT(x) = activated(activation, AT(x));
    }
};

// Layer by layer, the loss's slopes by the outputs take the outputs' place.
auto backward = [&](const Perceptron& network, f32* scratch, f32* gradient, i64 count) COMPILED_ONCE {
    const i64 activation = job.activation;
    for (i64 index = job.depth - 1; index >= 0; --index) {
        const Layer layer = ((const Layer*)network.layers)[index];
        f32* const before = scratch + layer.before;
        const f32* const slopes = scratch + layer.after;
        for (i64 column = 0; column < layer.outputs; column += LANES) {
            vf32 sum = {};
            for (i64 row = 0; row < count; ++row) sum += AT(slopes + row * layer.row + column);
            AT(gradient + layer.biases + column) += sum;
        }
        product(layer.inputs, layer.outputs, count, before, 1, layer.before_row, slopes, layer.row,
                [&](i64 row, i64 column, vf32 sum) INLINED {
                    AT(gradient + layer.weights + row * layer.row + column) += sum;
                });
        if (index == 0) return;
        product(count, layer.inputs, layer.outputs, slopes, layer.row, 1, scratch + layer.transposed, layer.before_row,
                [&](i64 row, i64 column, vf32 sum) INLINED {
                    f32* const x = before + row * layer.before_row + column;
                    AT(x) = sum * slope_at(activation, AT(x));
                });
    }
};

auto transpose = [&](const Perceptron& network, f32* scratch) COMPILED_ONCE {
    for (i64 index = 1; index < job.depth; ++index) {
        const Layer layer = ((const Layer*)network.layers)[index];
        const f32* const matrix = weights + layer.weights;
        for (i64 row = 0; row < layer.outputs; ++row)
            for (i64 column = 0; column < layer.inputs; ++column)
                scratch[layer.transposed + row * layer.before_row + column] = matrix[column * layer.row + row];
    }
};

// Adds this part's samples to its gradient and its losses.
auto descend = [&](f32* scratch, f32* gradient, f64* losses, i64 begin, i64 end) {
    enum { POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL };
    const i64* const order = (const i64*)job.order;
    const f32* const gains = (const f32*)job.gains;
    const f32 each = 1.0f / job.count;
    const f32 entropy_slope = -(f32)job.entropy_weight * each;
    const i64 width = ((const Layer*)job.actor.layers)[job.depth - 1].outputs;

    f64 total = 0, squares = 0;
    for (i64 at = 0; at < job.count; ++at) total += gains[order[at]];
    const f32 mean_gain = total / job.count;
    for (i64 at = 0; at < job.count; ++at) squares += (gains[order[at]] - mean_gain) * (gains[order[at]] - mean_gain);
    const f32 gain_scale = 1 / (__builtin_sqrt(squares / job.count) + 1e-8);

    // Returns the clipped objective's slope by the logarithm of the action's probability.
    auto objective = [&](i64 sample, f32 log_probability) INLINED -> f32 {
        const f32 unbounded = log_probability - ((const f32*)job.old_logs)[sample];
        const f32 log_ratio = unbounded > 20 ? 20 : unbounded;
        const f32 ratio = ::expf(log_ratio);
        const f32 gain = (gains[sample] - mean_gain) * gain_scale;
        const f32 limit = gain + (f32)job.clip * __builtin_fabsf(gain);
        const b8 clipped = gain * ratio > limit;
        losses[POLICY_LOSS] -= each * (clipped ? limit : gain * ratio);
        losses[APPROX_KL] += each * (ratio - 1 - log_ratio);
        return clipped || unbounded > 20 ? 0 : -each * gain * ratio;
    };
    auto categorical = [&](i64 sample, f32* logits) INLINED {
        f32* const chances = scratch;
        const i64 action = ((const i64*)job.actions)[sample];
        f32 most = logits[0], sum = 0, entropy = 0;
        for (i64 k = 1; k < width; ++k) most = logits[k] > most ? logits[k] : most;
        for (i64 k = 0; k < width; ++k) sum += chances[k] = ::expf(logits[k] -= most);
        const f32 log_sum = ::logf(sum);
        for (i64 k = 0; k < width; ++k) entropy -= (chances[k] /= sum) * (logits[k] -= log_sum);
        losses[ENTROPY] += each * entropy;
        const f32 slope = objective(sample, logits[action]);
        for (i64 k = 0; k < width; ++k) logits[k] = -chances[k] * (slope + entropy_slope * (logits[k] + entropy));
        logits[action] += slope;
    };
    f32* const precisions = scratch;  // the inverse of each deviation
    f32 log_scale = 0;
    for (i64 k = 0; k < width && !job.discrete; ++k) {
        precisions[k] = ::expf(-weights[job.log_std + k]);
        log_scale += weights[job.log_std + k] + 0.91893853f;  // half the logarithm of 2 pi
        gradient[job.log_std + k] = entropy_slope * (end - begin);
    }
    auto gaussian = [&](i64 sample, f32* means) INLINED {
        const f32* const action = (const f32*)job.actions + sample * width;
        f32 sum = 0;
        for (i64 k = 0; k < width; ++k) {
            means[k] = (action[k] - means[k]) * precisions[k];
            sum += means[k] * means[k];
        }
        losses[ENTROPY] += each * (log_scale + 0.5f * width);
        const f32 slope = objective(sample, -0.5f * sum - log_scale);
        for (i64 k = 0; k < width; ++k) {
            gradient[job.log_std + k] += slope * (means[k] * means[k] - 1);
            means[k] *= slope * precisions[k];
        }
    };
    auto squared_error = [&](i64 sample, f32* value) INLINED {
        const f32 miss = *value - ((const f32*)job.returns)[sample];
        losses[VALUE_LOSS] += 0.5f * each * miss * miss;
        *value = (f32)job.value_weight * each * miss;
    };

    auto through = [&](const Perceptron& network, auto loss) INLINED {
        transpose(network, scratch);
        for (i64 first = begin; first < end; first += BLOCK) {
            const i64 count = end - first < BLOCK ? end - first : BLOCK;
            const Layer last = forward(network, scratch, first, count);
            for (i64 row = 0; row < count; ++row) loss(order[first + row], scratch + last.after + row * last.row);
            backward(network, scratch, gradient, count);
        }
    };
    if (job.discrete) through(job.actor, categorical);
    else through(job.actor, gaussian);
    through(job.critic, squared_error);
};

// With the gradient's norm clipped, and torch's defaults.
auto adam = [&] {
    const f32* const gradient = (const f32*)job.gradients;
    vf64 squares = {};
    for (i64 at = 0; at < job.size; at += LANES) squares += CONVERT(AT(gradient + at) * AT(gradient + at), vf64);
    f64 total = 0;
    EVERY_LANE total += squares[lane];
    const f64 ratio = job.max_grad_norm / (__builtin_sqrt(total) + 1e-6);
    const f32 clipping = ratio > 1 ? 1 : ratio;
    const f64 step = ++*(f32*)job.step;
    const f32 rate = *(const f64*)job.learning_rate / (1 - ::pow(0.9, step));
    const f32 correction = 1 / __builtin_sqrt(1 - ::pow(0.999, step));
    for (i64 at = 0; at < job.size; at += LANES) {
        const vf32 slope = clipping * AT(gradient + at);
        const vf32 mean = AT((f32*)job.exp_avg + at) += 0.1f * (slope - AT((f32*)job.exp_avg + at));
        const vf32 square = AT((f32*)job.exp_avg_sq + at) += 0.001f * (slope * slope - AT((f32*)job.exp_avg_sq + at));
        AT(weights + at) -= rate * mean / (MATH(sqrt, )(square) * correction + (f32)job.epsilon);
    }
};

EACH_PART {
    f32* const scratch = (f32*)job.scratch + part * job.scratch_size;
    const i64 begin = job.count * part / parts;
    const i64 end = job.count * (part + 1) / parts;
    if (job.stage == ADAM) {
        adam();
    } else if (job.stage == GRADIENT) {
        f32* const gradient = (f32*)job.gradients + part * job.size;
        f64 losses[4] = {};
        __builtin_memset(gradient, 0, job.size * sizeof(f32));
        descend(scratch, gradient, losses, begin, end);
        for (i32 k = 0; k < 4; ++k) ((f64*)job.losses)[4 * part + k] += losses[k];
    } else {
        for (i64 first = begin; first < end; first += BLOCK) {
            const i64 count = end - first < BLOCK ? end - first : BLOCK;
            const Layer last = forward(job.of_critic ? job.critic : job.actor, scratch, first, count);
            for (i64 row = 0; row < count; ++row)
                for (i64 k = 0; k < last.outputs; ++k)
                    ((f32*)job.outputs)[(first + row) * last.outputs + k] = scratch[last.after + row * last.row + k];
        }
    }
}
