"""KerasHub presets with random weights, made on the spot."""

import keras
import keras_hub


def write_resnet(folder):
    keras.utils.set_random_seed(0)
    keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 32],
        stackwise_num_blocks=[1, 1],
        stackwise_num_strides=[1, 2],
        block_type="basic_block",
    ).save_to_preset(str(folder))
    converter = keras_hub.layers.ResNetImageConverter(scale=2 / 255, offset=[-1, -1, -0.5])
    converter.save_to_preset(str(folder))
    return str(folder)


def write_transformer(folder, side=32):
    sizes = {"num_layers": 1, "hidden_dim": 8, "num_heads": 1, "intermediate_dim": 8}
    shapes = {"image_shape": (side, side, 3), "position_embedding_shape": (side, side)}
    keras_hub.models.DINOV2Backbone(patch_size=8, **sizes, **shapes).save_to_preset(str(folder))
    return str(folder)
