#include "ops/schemes/table.h"

#include "ops/schemes/layouts.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const activations[] = {"input_scale",
                                          "input_zero_point",
                                          "input_global_scale",
                                          "output_scale",
                                          "output_zero_point",
                                          "activation_scale",
                                          NULL};
static const char *const compressed_tensors[] = {"compressed-tensors", NULL};
static const char *const with_plain_scales[] = {"compressed-tensors", "fp8", "fbgemm_fp8",
                                                "modelopt", NULL};

static bool are_float8(const Parts *parts) {
  const Dtype *dtype = parts->of[CODES]->dtype;
  return dtype->kind == KIND_FLOAT && dtype->bits == 8;
}

static bool are_int8(const Parts *parts) { return parts->of[CODES]->dtype == DTYPE(INT8); }
static bool are_bytes(const Parts *parts) { return parts->of[CODES]->dtype == DTYPE(UINT8); }
static bool are_words(const Parts *parts) { return parts->of[CODES]->dtype == DTYPE(INT32); }

// PyTorch's own quantized tensors carry their scales.
static bool are_integers(const Parts *parts) {
  const Tensor *codes = parts->of[CODES];
  return dtype_is_integer(codes->dtype) && !codes->quantization;
}

static bool are_narrow(const Parts *parts) {
  return are_integers(parts) || are_float8(parts) ||
         parts->of[CODES]->dtype == DTYPE(FLOAT4_E2M1FN);
}

static bool have_byte_scales(const Parts *parts) {
  return are_bytes(parts) && parts->of[SCALES]->dtype == DTYPE(UINT8);
}

// AWQ packs its codes as it does its zero points, and GPTQ the other way.
static bool are_packed_alike(const Parts *parts) {
  const Tensor *codes = parts->of[CODES], *zeros = parts->of[ZERO_POINTS];
  if (!are_words(parts) || parts->of[GROUP_INDEX]) return false;
  return codes->shape.rank == 2 && zeros->shape.rank == 2 &&
         codes->shape.dims[1] == zeros->shape.dims[1];
}

#define PLAIN_PARTS \
  { \
    [CODES] = "weight", [SCALES] = "weight_scale", [ZERO_POINTS] = "weight_zero_point", \
    [GROUP_INDEX] = "weight_g_idx" \
  }
#define PACKED_PARTS \
  { \
    [CODES] = "weight_packed", [SCALES] = "weight_scale", [ZERO_POINTS] = "weight_zero_point", \
    [GROUP_INDEX] = "weight_g_idx", [DIVISOR] = "weight_global_scale", [LAYOUT] = "weight_shape" \
  }
#define GPTQ_PARTS \
  { [CODES] = "qweight", [SCALES] = "scales", [ZERO_POINTS] = "qzeros", [GROUP_INDEX] = "g_idx" }
#define BITSANDBYTES_4BIT(type) \
  { \
    type, TEXT(".quant_state.bitsandbytes__" type), "", \
        {[CODES] = "", \
         [SCALES] = ".absmax", \
         [CODEBOOK] = ".quant_map", \
         [LAYOUT] = (".quant_state.bitsandbytes__" type), \
         [NESTED_SCALES] = ".nested_absmax", \
         [NESTED_CODEBOOK] = ".nested_quant_map"}, \
        .methods = NAMES("bitsandbytes"), describe_bitsandbytes_4bit \
  }

// clang-format off
const Scheme schemes[] = {
  {"fp8", TEXT("weight_scale_inv"), "weight", {"weight", "weight_scale_inv"},
   activations, are_float8, NAMES("fp8"), describe_scaled},
  {"fp8", TEXT("_proj_scale_inv"), "_proj", {"_proj", "_proj_scale_inv"},
   NAMES("_proj_activation_scale"), are_float8, NAMES("fp8"), describe_scaled},
  {"modelopt", TEXT("weight_scale_2"), "weight", {"weight", "weight_scale", [DIVISOR] = "weight_scale_2"},
   activations, .fits = are_narrow},
  {"fp8", TEXT("weight_scale"), "weight", PLAIN_PARTS,
   activations, are_float8, with_plain_scales, describe_scaled},
  {"int8", TEXT("weight_scale"), "weight", PLAIN_PARTS,
   activations, are_int8, compressed_tensors, describe_scaled},
  {"int4", TEXT("weight_scale"), "weight", PACKED_PARTS,
   activations, are_words, compressed_tensors, describe_packed_integers},
  {"nvfp4", TEXT("weight_global_scale"), "weight", PACKED_PARTS,
   activations, are_bytes, compressed_tensors, describe_nvfp4},
  {"mxfp4", TEXT("weight_scale"), "weight", PACKED_PARTS,
   activations, have_byte_scales, compressed_tensors, describe_mxfp4},
  {"mxfp4", TEXT("_proj_scales"), "_proj", {"_proj_blocks", "_proj_scales"},
   NULL, are_bytes, NAMES("mxfp4"), describe_mxfp4_experts},
  {"awq", TEXT("qzeros"), "weight", GPTQ_PARTS, NULL, are_packed_alike, NAMES("awq"), describe_awq},
  {"gptq", TEXT("qzeros"), "weight", GPTQ_PARTS, NULL, are_words, NAMES("gptq"), describe_gptq},
  BITSANDBYTES_4BIT("nf4"),
  BITSANDBYTES_4BIT("fp4"),
  {"llm_int8", TEXT("SCB"), "weight", {"weight", "SCB", [LAYOUT] = "weight_format"},
   NULL, are_int8, NAMES("bitsandbytes"), describe_bitsandbytes_8bit},

  {"aqlm", TEXT("codebooks"), "weight", {"codes", "scales", [CODEBOOK] = "codebooks"}, .fits = are_integers},
  {"eetq", TEXT("weight_scales"), "weight", {"weight", "weight_scales"}, .fits = are_int8},
  {"exl2", TEXT("q_weight"), "weight", {"q_weight", "q_scale"},
   NAMES("q_scale_max", "q_groups", "q_invperm"), .fits = are_integers},
  {"hqq", TEXT("W_q"), "weight", {"W_q", "scale", "zero"}, .fits = are_integers},
  {"mlx", TEXT(".scales"), ".weight", {".weight", ".scales", ".biases"}, .fits = are_integers},
  {"mxfp4", TEXT(".scales"), "", {".blocks", ".scales"}, .fits = have_byte_scales},
  {"quanto", TEXT("weight._scale"), "weight", {"weight._data", "weight._scale", "weight._shift"},
   .fits = are_narrow},
  {"quanto", TEXT("weight._scale"), "weight", {"weight._data._data", "weight._scale", "weight._shift"},
   .fits = are_narrow},
  // Others that use these names, and those above where parts are absent.
  {"unknown", TEXT("qweight"), "weight", GPTQ_PARTS, .fits = are_integers},
  {"unknown", TEXT("weight_packed"), "weight", PACKED_PARTS, activations, .fits = are_integers},
  {"unknown", TEXT("weight_scale"), "weight", PLAIN_PARTS, activations, .fits = are_narrow},
  {"unknown", TEXT("weight_scale_inv"), "weight", {"weight", "weight_scale_inv"},
   activations, .fits = are_narrow},
};
// clang-format on

const size_t n_schemes = COUNT(schemes);
