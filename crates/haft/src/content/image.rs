//! Pictures, and what providers take of them.

use base64::{Engine, prelude::BASE64_STANDARD};
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

/// What every provider takes.
pub(crate) const MAX_BASE64: usize = 5 << 20;
const MAX_SIDE: usize = 8000;

/// A picture, held as providers take it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`. It is corrected from the bytes before the image is sent.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Image {
    /// An image from a file's bytes.
    pub fn new(media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) }
    }

    /// Corrects its label and its base64, or says why it cannot be sent.
    pub(crate) fn mend(&mut self) -> Result<(), String> {
        let bytes = super::decode_base64(&self.base64, MAX_BASE64)?;
        let media_type = media_type_of(&bytes)
            .ok_or("its bytes are not PNG, JPEG, GIF or WebP, which are what models read")?;
        let size = imagesize::blob_size(&bytes).map_err(|_| "it is damaged")?;
        if [size.width, size.height].iter().any(|side| !(1..=MAX_SIDE).contains(side)) {
            let width = size.width;
            let height = size.height;
            return Err(format!("it has {width}×{height} pixels, and a side may have {MAX_SIDE}"));
        }
        *self = Self::new(media_type, bytes);
        Ok(())
    }
}

/// The type of the image that begins with these bytes, if models read it.
pub(crate) fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}
