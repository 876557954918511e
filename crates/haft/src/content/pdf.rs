//! Documents, and what providers take of them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// The least that any provider takes in one request.
const MAX_BASE64: usize = 20 << 20;
/// Readers look this far for the header.
const MAX_HEADER_OFFSET: usize = 1024;

/// A PDF file, held as providers take it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pdf {
    /// The file's name, which some providers show to the model.
    pub name: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Pdf {
    /// The media type of every PDF.
    pub const MEDIA_TYPE: &str = "application/pdf";

    /// A document from a file's name and bytes.
    pub fn new(name: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { name: name.into(), base64: BASE64_STANDARD.encode(bytes) }
    }

    /// Corrects its name and its base64, or says why it cannot be sent.
    pub(super) fn mend(&mut self) -> Result<(), String> {
        let bytes = super::decode_base64(&self.base64, MAX_BASE64)?;
        let start = &bytes[..bytes.len().min(MAX_HEADER_OFFSET)];
        if memchr::memmem::find(start, b"%PDF-").is_none() {
            return Err("its bytes are not those of a PDF".into());
        }
        if self.name.trim().is_empty() {
            self.name = "document.pdf".into();
        }
        self.base64 = BASE64_STANDARD.encode(bytes);
        Ok(())
    }
}
